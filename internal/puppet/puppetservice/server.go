package puppetservice

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Server describes Puppet Server or PuppetDB.
type Server struct {
	puppetconf.JavaService
	// Effect says what it breaks that the server is not running.
	Effect string
	// Keys are the files that it reads only as it starts, beside its own settings.
	Keys []string
	// Reload has it read them again.
	Reload *finding.Remedy
}

// ServerState is what the machine shows of a server.
type ServerState struct {
	finding.Service
	Word Word
	// IsUsed is false for a package that is neither running nor meant to.
	IsUsed, IsRunning bool
	// Loaded is when it last read its files.
	Loaded time.Time
}

// IsStale reports whether its files have changed since it read them.
func (s ServerState) IsStale() bool { return s.Link(finding.CurrentLink).Status == finding.Broken }

// Server gives the links of Puppet Server or PuppetDB.
func (c *Checker) Server(server Server) ServerState {
	m, before := c.Machine, len(c.Findings)
	s := ServerState{Service: c.CheckState(m, server.Service, server.Effect)}
	isExpected, _ := server.IsExpected(m) // CheckState has reported it.
	run, _ := server.Running(m)
	s.IsRunning, s.IsUsed = run.IsRunning, isExpected || !s.IsStopped
	if !s.IsRunning {
		if s.IsUsed && !s.IsStopped && service.IsObservable(m) {
			c.quoteDeath(&s, server)
		}
		return s
	}
	s.Loaded = run.Since
	if reloaded, err := m.ModTime(server.RestartFile); err == nil && reloaded.After(s.Loaded) {
		s.Loaded = reloaded
	}
	if c.Findings[before:].Has(finding.ServiceStale) {
		s.WorksUntilRestart = true
		s.Set(finding.CurrentLink, finding.Broken, "its unit now gives it other settings")
	} else {
		c.proveServerCurrent(&s, server)
	}
	var err error
	if s.Word, err = readServerWord(m, server.JavaService, s.Loaded); err != nil {
		s.Set(finding.WorkingLink, finding.Undecided, err.Error())
		c.Findings.CouldNotCheck(server.Log, err)
	}
	if state, _ := server.Read(m); s.Word.Outcome == Failed && s.Word.isAllowedSince(m, state.User) {
		s.Set(finding.WorkingLink, finding.Proven, "it may now use the file that it was denied")
		s.Word = Word{}
	}
	c.setWorking(&s.Service, s.Word, finding.Manual("put right what that names. Its log may say more. "+
		"The failure stands until the server has done its work again"))
	return s
}

func (c *Checker) proveServerCurrent(s *ServerState, server Server) {
	var changed []string
	for _, path := range slices.Concat(server.Keys, server.Settings) {
		// A process's start is known only to a tick of the clock.
		at, err := c.Machine.ModTime(path)
		if path != "" && err == nil && at.After(s.Loaded.Add(50*time.Millisecond)) && !slices.Contains(changed, path) {
			changed = append(changed, path)
		}
	}
	if len(changed) == 0 {
		s.Set(finding.CurrentLink, finding.Proven, "it read its keys and settings at "+text.Timestamp(s.Loaded))
		return
	}
	reload := *server.Reload
	isSettings := func(path string) bool { return slices.Contains(server.Settings, path) }
	if slices.ContainsFunc(changed, isSettings) {
		reload.NewSettings = finding.Untried
	}
	c.setStale(&s.Service, fmt.Sprintf("it read its keys and settings at %s, before the last change to %s",
		text.Timestamp(s.Loaded), text.Join(changed)), &reload)
}

// quoteDeath adds to the running link why the server gave up, which Java says in the server's log.
func (c *Checker) quoteDeath(s *ServerState, server Server) {
	running := s.Link(finding.RunningLink)
	entries, _ := readServerLog(c.Machine, server.JavaService) // There is then nothing to add.
	if cause := causeOfDeath(entries); cause.Line != "" && running.Status == finding.Broken {
		s.Set(running.Name, running.Status,
			fmt.Sprintf("%s. %s says: %s", running.Detail, cause.File, service.Quote(cause.Line)))
	}
}
