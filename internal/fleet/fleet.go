// Package fleet merges the doctor reports of many machines, as Salt, Bolt or ssh have carried them, and finds the
// faults that show only when machines are compared. A report is another machine's word: its texts are only ever
// text, and its commands are vetted.
package fleet

import (
	"time"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
)

// Options say by what measure reports are judged.
type Options struct {
	// Now gives each report its age. What ends within ExpiresIn of it is listed.
	Now       time.Time
	ExpiresIn time.Duration
	// Progress, unless nil, hears how many answers have been read.
	Progress func(what string, done int)
}

// Summary is a fleet at a glance.
type Summary struct {
	Status  doctor.Status `json:"status"`
	Verdict string        `json:"verdict"`
	Hosts   []*Host       `json:"hosts"`
	// Outages are the services that are down or stopped, with their hosts.
	Outages  []Outage `json:"outages"`
	Causes   []Cause  `json:"causes"`
	Expiries []Expiry `json:"expiries"`
	// Unreported are the accepted ids and signed certificates for which no report came.
	Unreported []Unreported `json:"unreported"`
}

// Host is one machine, by its newest report, or one that sent none.
type Host struct {
	// Name is the host name in its report, or else the name that its carrier or its file gives it.
	Name string `json:"host"`
	// Label is Name, and where several machines have that name, also where this one's report came from.
	Label string `json:"label"`
	// Target is the minion id or Bolt target that the report came under, and Source the file and line.
	Target string        `json:"target"`
	Source string        `json:"source"`
	Status doctor.Status `json:"status"`
	// Time is when the report was made. It is nil for a release that does not say, and where no report came.
	Time       *time.Time         `json:"time"`
	Components []doctor.Component `json:"components"`
	// Services have only the links that keep them from working.
	Services []finding.Service `json:"services"`

	// found are the faults in its report, and added those that the fleet has found. Findings gives both.
	found, added []fault
	origin
	// hasReport is false for a host that did not answer, or sent something else.
	hasReport bool
	// silentAt is, for such a host, when Salt asked it, if Salt says so.
	silentAt time.Time
	// skipped are the checks that --only or --skip left out of every report of the machine.
	skipped []string
	// asked is how far its doctor has gone with any server, and the others with its master and its Puppet server.
	asked, askedSalt, askedPuppet inquiry.Asked

	marks doctor.Marks
	// evidence is what it holds and trusts itself, and ofNodes is a master's or CA's record of other machines.
	evidence, ofNodes []finding.Evidence
	uplinks           []finding.Uplink
	expiries          []keydir.Expiry
	// list is the report that has this machine's record of every node, if it has sent one.
	list *Host
	// otherTargets are those of the machine's older reports.
	otherTargets []string
}

// Merge compares the answers that were read, and sums them up.
func (c *Collector) Merge() (Summary, error) {
	c.decodeWaiting()
	if !c.hasAnswers {
		return Summary{}, c.nothingReadError()
	}
	hosts := oneForEachMachine(c.hosts)
	label(hosts)
	findClones(hosts)
	servers := compareWithServers(hosts, c.options.Now)
	return summarise(hosts, servers), nil
}
