package netrc

import (
	"cmp"
	"slices"
	"strings"
)

// cut replaces a stretch of the text.
type cut struct {
	start, end int
	with       string
}

func (f File) apply(cuts []cut) []byte {
	slices.SortStableFunc(cuts, func(a, b cut) int { return cmp.Compare(a.start, b.start) })
	var out []byte
	at := 0
	for _, c := range cuts {
		out = append(append(out, f.text[at:max(at, c.start)]...), c.with...)
		at = max(at, c.end)
	}
	return append(out, f.text[at:]...)
}

// Format writes an entry one keyword to a line, the only form that every client reads.
func Format(name, login, password string) string {
	return "machine " + name + "\n  login " + login + "\n  password " + password + "\n"
}

// Update gives the entries with those names a login and password where they stand, and
// removes those that drop picks. It reports false unless each name has one whole entry.
func (f File) Update(names []string, login, password string, drop func(Entry) bool) ([]byte, bool) {
	cuts := f.removals(drop)
	for _, name := range names {
		named := slices.DeleteFunc(slices.Clone(f.Entries), func(e Entry) bool { return e.Name != name || drop(e) })
		if len(named) != 1 || named[0].login.text == "" || named[0].password.text == "" {
			return nil, false
		}
		e := named[0]
		cuts = append(cuts, cut{e.login.start, e.login.end, login}, cut{e.password.start, e.password.end, password})
	}
	return f.apply(cuts), true
}

// Put writes an entry for each name, in place of those that have it and those that drop
// picks. The new entries go ahead of the default and of every entry that shadows picks.
func (f File) Put(names []string, login, password string, drop, shadows func(Entry) bool) []byte {
	goes := func(e Entry) bool { return drop(e) || slices.Contains(names, e.Name) }
	block := ""
	for _, name := range names {
		block += Format(name, login, password)
		if i := slices.IndexFunc(f.Entries, func(e Entry) bool { return e.Name == name && e.account != "" }); i >= 0 {
			block += "  account " + f.Entries[i].account + "\n"
		}
	}
	at := len(f.text)
	if i := slices.IndexFunc(f.Entries, func(e Entry) bool { return e.IsDefault || goes(e) || shadows(e) }); i >= 0 {
		at = f.before(f.Entries[i], !goes(f.Entries[i]))
	} else if f.endsInMacro {
		block = "\n" + block
	}
	if at > 0 && f.text[at-1] != '\n' {
		block = "\n" + block
	}
	if first, _, _ := strings.Cut(f.text, "\n"); strings.HasSuffix(first, "\r") {
		block = strings.ReplaceAll(block, "\n", "\r\n")
	}
	return f.apply(append([]cut{{at, at, block}}, f.removals(goes)...))
}

// Remove takes out the entries that drop picks. Comments among their lines stay.
func (f File) Remove(drop func(Entry) bool) []byte { return f.apply(f.removals(drop)) }

// before is where to put something ahead of an entry and, if asked, of the comments on it.
func (f File) before(e Entry, withComments bool) int {
	at := f.skipBlanksBack(e.words[0].start)
	for withComments && at > 0 && f.text[at-1] == '\n' {
		above := strings.LastIndexByte(f.text[:at-1], '\n') + 1
		if f.text[above] != '#' {
			break
		}
		at = above
	}
	return at
}

func (f File) skipBlanksBack(at int) int { return len(strings.TrimRight(f.text[:at], " \t")) }

// removals cuts the words of entries, and the lines that hold nothing else.
func (f File) removals(drop func(Entry) bool) []cut {
	var runs []cut
	for _, e := range f.Entries {
		if !drop(e) {
			continue
		}
		for _, w := range e.words {
			if start, last := f.skipBlanksBack(w.start), len(runs)-1; last >= 0 && runs[last].end >= start {
				runs[last].end = w.end
			} else {
				runs = append(runs, cut{start: start, end: w.end})
			}
		}
	}
	for i, run := range runs {
		rest := strings.TrimLeft(f.text[run.end:], " \t\r")
		if (run.start == 0 || f.text[run.start-1] == '\n') && (rest == "" || rest[0] == '\n') {
			runs[i].end = len(f.text) - len(strings.TrimPrefix(rest, "\n"))
		}
	}
	return runs
}
