package ownership

import (
	"fmt"
	"io"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/catalog"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/claims"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/runs"
)

// Input is a file that was handed in. It is opened when its turn comes, and closed after it.
type Input struct {
	Name string
	Open func() (io.ReadCloser, error)
}

// Evidence is what Conflicts reads. The zero Evidence means the agent's own cached catalog and reports.
type Evidence struct {
	Catalog *Input
	// Logs are streamed, in this order, which should be from the oldest on.
	Reports, Logs []Input
}

// Diagnosis is what Conflicts found.
type Diagnosis struct {
	Conflicts    []Conflict    `json:"conflicts"`
	UnknownExecs []UnknownExec `json:"unknown_execs"`
	// Sources names the files that were read.
	Sources []string `json:"sources"`
	// Runs is the least number of whole runs in them, leaving out those with --noop.
	Runs int `json:"runs"`
}

// Conflict is a fight over the owner, group or mode of one file, or of all the files that one chown -R reaches.
type Conflict struct {
	// Path is without links. It is a pattern where two trees meet in files that neither
	// names, and a File's title where there is no catalog to give its path.
	Path string `json:"path"`
	// Paths lists each file that is fought over. If there are several, Path is their tree.
	Paths []string `json:"paths"`
	// Attribute is "owner", "group" or "mode".
	Attribute string  `json:"attribute"`
	Parties   []Party `json:"parties"`
	// Refreshes lists the resources that are restarted or run as a result.
	Refreshes []string `json:"refreshes"`
	// Runs counts the runs that show the fight, and is 0 for one that is only predicted.
	Runs   int    `json:"runs"`
	Advice string `json:"advice"`
}

// Party is one side of a fight.
type Party struct {
	// Resource is Type[title], Setting[name] for Puppet's own settings, and nil outside Puppet.
	Resource *string `json:"resource"`
	Value    string  `json:"value"`
	// File and Line are where the manifest declares it, and empty if unknown.
	File string `json:"file"`
	Line int    `json:"line"`
}

// UnknownExec is an Exec whose command was not understood.
type UnknownExec struct {
	Resource string `json:"resource"`
	File     string `json:"file"`
	Line     int    `json:"line"`
	Reason   string `json:"reason"`
}

// Conflicts finds who keeps undoing whom. It runs nothing, and never returns a command. For the
// zero Evidence on a machine with no cached catalog or report, its error is finding.ErrNotApplicable.
func Conflicts(m *machine.Machine, evidence Evidence) (Diagnosis, finding.List, error) {
	q := &conflictReader{}
	a, err := findAgent(m)
	if evidence.Catalog == nil && len(evidence.Reports)+len(evidence.Logs) == 0 {
		if err != nil {
			return Diagnosis{}, nil, err
		}
		err = q.readOwn(a)
	} else {
		recordError(&q.findings, "puppet.conf", err)
		err = q.read(evidence)
	}
	if err != nil {
		return Diagnosis{}, q.findings, err
	}
	if system := systemOf(q.catalog, m.OS); system != m.OS {
		// The catalog is another kind of machine's, so its paths mean nothing on this one.
		m = machine.Running()
		m.OS, m.Security = system, nil
		a = agent{m: m}
	}
	settings, err := a.settingsFor(q.catalog)
	recordError(&q.findings, "puppet.conf", err)
	candidates := []*puppetconf.Config{settings}
	if evidence.Catalog != nil {
		candidates = append(candidates, a.otherPackagings(q.catalog, settings)...)
	}
	q.history.AddReports(q.reports)
	if err := q.addConflicts(claims.NewIndex(m, q.catalog, &q.history, candidates...)); err != nil {
		return Diagnosis{}, q.findings, err
	}
	slices.Sort(q.Sources)
	return q.Diagnosis, q.findings, nil
}

// systemOf tells from its first File whether a catalog is for Windows. It returns own if that fits.
func systemOf(c *catalog.Catalog, own machine.OS) machine.OS {
	if c == nil {
		return own
	}
	for _, r := range c.Resources {
		for _, system := range []machine.OS{own, machine.Linux, machine.Windows} {
			if r.Type == "File" && system.IsAbs(r.Path()) {
				return system
			}
		}
	}
	return own
}

type conflictReader struct {
	Diagnosis
	findings finding.List
	catalog  *catalog.Catalog
	reports  []runs.Report
	history  runs.History
}

func (q *conflictReader) addConflicts(index *claims.Index) error {
	conflicts, err := index.Conflicts()
	if err != nil {
		return err
	}
	q.Runs = q.history.Runs()
	for _, d := range disputesOf(conflicts) {
		switch d.State {
		case claims.Quiet:
			q.findings.Add(finding.OwnershipSkipped, d.Path,
				d.describeParties()+", but neither did so in the latest run", nil)
		case claims.Undecided:
			q.findings.CouldNotCheck(d.Path, fmt.Errorf("%s, and these files do not show whether those are the same "+
				"account. Add a report with --report, or run this on that node", d.describeParties()))
		case claims.Unplaced:
			exec := d.Parties[0]
			q.findings.CouldNotCheck(exec.Resource, fmt.Errorf("%s keeps changing the %s of files that it names by "+
				"relative paths, and these files do not show its working directory. Add the catalog with --catalog",
				exec.Describe(), d.attributes()))
		default:
			q.findings.Add(finding.OwnershipConflict, d.Path, d.describeParties()+d.describeEffects(),
				finding.Manual(d.advice()))
			for _, c := range d.conflicts {
				q.Conflicts = append(q.Conflicts, conflictOf(c, d.advice()))
			}
		}
	}
	for _, d := range index.UnknownExecs() {
		q.UnknownExecs = append(q.UnknownExecs, UnknownExec{
			Resource: d.Resource, File: d.File, Line: d.Line, Reason: d.Reason,
		})
		if d.SetsSomething {
			q.findings.CouldNotCheck(d.Resource,
				fmt.Errorf("%s may set an owner, group or mode, but nodetrust cannot work out what it does: %s",
					d.Describe(), d.Reason))
		} else {
			q.findings.Add(finding.OwnershipExecUnknown, d.Resource,
				"the effect of "+d.Describe()+" could not be worked out: "+d.Reason, nil)
		}
	}
	return nil
}

func conflictOf(c claims.Conflict, advice string) Conflict {
	if len(c.Paths) == 0 {
		c.Paths = []string{c.Path}
	}
	return Conflict{
		Path: c.Path, Paths: c.Paths, Attribute: string(c.Attribute), Parties: lists.Map(c.Parties, partyOf),
		Refreshes: c.Refreshes, Runs: c.Runs, Advice: advice,
	}
}

func partyOf(p claims.Party) Party {
	party := Party{Value: p.Value, File: p.File, Line: p.Line}
	if p.Kind != claims.Outside {
		party.Resource = &p.Resource
	}
	return party
}
