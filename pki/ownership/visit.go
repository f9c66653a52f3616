package ownership

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
)

// neverNeeded names what no service misses in a profile's tree. Python does without a cache that root has made.
var neverNeeded = []string{plan.BackupDir, "__pycache__"}

// visit calls see for every file that something is asked of, parents first.
func (s *survey) visit(see func(file)) error {
	for _, t := range s.sorted() {
		selected := s.isSelected(t)
		if !selected && len(t.passage) == 0 {
			continue
		}
		bindings := append(s.inherited(t.Path), t.bindings...)
		d, err := merge(t.Path, bindings, t.Info.Kind)
		if err != nil {
			return err
		}
		d.needs = withNeeds(d.needs, t.passage...)
		named := t.Path
		if len(t.bindings) > 0 {
			named = t.bindings[0].named
		}
		isSocket := slices.ContainsFunc(d.needs, func(n need) bool { return n.access == toConnect })
		if t.Info.Kind == machine.Special && !isSocket {
			s.findings.CouldNotCheck(named, fmt.Errorf("%s: it is a %s, %w", named, t.Info.Kind, machine.ErrNotFile))
		} else if !d.isEmpty() {
			s.visited++
			see(file{Place: t.Place, requirements: d, named: named})
		}
		if trees := recursive(bindings); selected && len(trees) > 0 && t.Info.Kind == machine.Directory {
			if err := s.visitTree(t.Path, trees, see); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *survey) visitTree(top string, trees []binding, see func(file)) error {
	byKind := map[machine.Kind]*requirements{}
	for _, kind := range []machine.Kind{machine.File, machine.Directory} {
		var err error
		if byKind[kind], err = merge("what is in "+top, trees, kind); err != nil {
			return err
		}
	}
	builtIn := !slices.ContainsFunc(trees, func(b binding) bool { return !b.builtIn })
	enter := func(place machine.Place, name string) bool {
		if s.targets[s.m.PathKey(place.Path)] != nil || builtIn && slices.Contains(neverNeeded, name) {
			return false
		}
		if d := byKind[place.Info.Kind]; !d.isEmpty() {
			if s.visited++; s.visited%4096 == 0 {
				s.m.Report("files", s.visited)
			}
			see(file{Place: place, requirements: d, named: place.Path, top: top})
		}
		return true
	}
	if s.shortlist == nil {
		walk(s.m, top, &s.findings, enter)
	}
	for _, place := range s.shortlist[top] {
		enter(place, s.m.Base(place.Path))
	}
	return nil
}

// walk calls enter for each file and directory below top, and goes into a directory
// if it returns true. It passes over links, sockets, FIFOs and devices.
func walk(m *machine.Machine, top string, findings *finding.List, enter func(place machine.Place, name string) bool) {
	var descend func(dir *machine.Dir, err error)
	descend = func(dir *machine.Dir, err error) {
		if err != nil {
			recordUnlessGone(findings, top, err)
			return
		}
		defer dir.Close()
		entries, err := dir.Entries()
		recordUnlessGone(findings, dir.Path, err)
		// The entries are looked at on several processors, since a walk is mostly those system calls.
		infos, errs := make([]machine.Info, len(entries)), make([]error, len(entries))
		parallel.Each(len(entries), func(i int) { infos[i], errs[i] = dir.Lstat(entries[i].Name) })
		for i, entry := range entries {
			if machine.IsScratch(entry.Name) {
				continue
			}
			info := infos[i]
			recordUnlessGone(findings, dir.Path, errs[i])
			wanted := info.Kind == machine.File || info.Kind == machine.Directory
			if wanted && enter(machine.Place{Path: dir.PathOf(entry.Name), Info: info}, entry.Name) &&
				info.Kind == machine.Directory {
				descend(dir.OpenDir(entry.Name))
			}
		}
	}
	descend(m.OpenDir(top))
}

// recordUnlessGone lets a file vanish during a walk, as the files of a running service do.
func recordUnlessGone(findings *finding.List, subject string, err error) {
	if err != nil && !machine.IsAbsent(err) {
		findings.CouldNotCheck(subject, err)
	}
}
