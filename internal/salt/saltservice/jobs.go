package saltservice

import (
	"fmt"

	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
)

const jobCacheSetting, localJobCache = "master_job_cache", "local_cache"

// jobCache is where a master keeps its jobs, unless it has a returner for that.
func (d *Daemon) jobCache() string { return d.m.Join(d.CacheDir, "jobs") }

func (d *Daemon) describeJobCache() string {
	if returner := d.Text(jobCacheSetting, localJobCache); returner != localJobCache {
		return fmt.Sprintf("It keeps its jobs with the returner %s, which %s sets at %s", returner, jobCacheSetting,
			d.Settings.Get(jobCacheSetting).Origin)
	}
	return "It keeps its jobs in " + d.jobCache()
}

// fullJobDir returns the directory in which the daemon records each job, if there is no room for one.
func (d *Daemon) fullJobDir() string {
	var dir string
	switch {
	case d.Role == saltconf.Minion:
		dir = d.m.Join(d.CacheDir, "proc")
	case d.Role == saltconf.Master && d.Text(jobCacheSetting, localJobCache) == localJobCache:
		dir = d.jobCache()
	}
	if dir == "" || !d.m.IsFull(dir, d.User) {
		return ""
	}
	return dir
}
