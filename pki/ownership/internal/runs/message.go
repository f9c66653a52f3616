package runs

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/pki/ownership/internal/chmod"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/command"
)

// message is one line of Puppet's about a resource, in whatever form it was logged.
type message struct {
	resource, property, text string
	declaration
}

// declaration is where a manifest declares a resource.
type declaration struct {
	file string
	line int
}

type change struct {
	Key
	from         string
	isCorrective bool
}

// recordRefreshes records what a message says beside its changes.
func (h *History) recordRefreshes(run *Run, m message) {
	if target, ok := strings.CutPrefix(m.text, "Scheduling refresh of "); ok {
		// A class that is refreshed passes it on in lines of its own.
		if known := h.scheduled[m.resource]; len(known) < 100 && !slices.Contains(known, target) {
			h.scheduled[m.resource] = append(known, target)
		}
	}
	const most = 1000 // a log with no ends of runs must not make one run grow for ever
	if strings.HasPrefix(m.text, "Triggered 'refresh'") && len(run.Refreshed) < most {
		run.Refreshed = append(run.Refreshed, m.resource)
	}
	run.isNoop = run.isNoop || strings.Contains(m.text, "(noop)")
}

func (m message) changes() []change {
	text, isCorrective := strings.CutSuffix(m.text, " (corrective)")
	var changes []change
	switch attribute := command.Attribute(m.property); {
	case strings.HasPrefix(m.resource, "File["):
		rest, isChange := strings.CutPrefix(text, m.property+" changed ")
		from, to, ok := strings.Cut(rest, " to ")
		if isChange && ok && (attribute == command.Owner || attribute == command.Group || attribute == command.Mode) {
			changes = []change{newChange(attribute, "", unquote(from), unquote(to))}
		}
	case !strings.HasPrefix(m.resource, "Exec["):
	case text == "executed successfully" || strings.HasPrefix(text, "Triggered 'refresh'"):
		changes = []change{{}}
	case m.property == "returns":
		changes = toolChanges(text)
	}
	for i := range changes {
		changes[i].Resource, changes[i].isCorrective = m.resource, isCorrective
	}
	return changes
}

func newChange(attribute command.Attribute, path, from, to string) change {
	if attribute == command.Mode {
		from, to = fourDigits(from), fourDigits(to)
	}
	return change{Key: Key{Attribute: attribute, Path: path, To: to}, from: from}
}

// fourDigits tidies "644", "0644 (rw-r--r--)" and Puppet's "0644 (u=rw,go=r)".
func fourDigits(mode string) string {
	mode, _, _ = strings.Cut(mode, " ")
	if spec, err := chmod.Parse(unquote(mode)); err == nil && spec.IsOctal() {
		return spec.Apply(0, false).String()
	}
	return mode
}

// unquote takes off the quotes of any locale.
func unquote(s string) string { return strings.Trim(s, "'\"`‘’“”„«» ") }

// toolChanges reads what chown, chgrp and chmod print with -c or -v.
func toolChanges(text string) []change {
	rest, to, ok := cutLast(text, " to ")
	if !ok {
		return nil
	}
	rest, from, _ := cutLast(rest, " from ")
	if strings.Contains(from, "/") || strings.ContainsAny(from, "'’") { // " from " was part of the path
		rest, from = rest+" from "+from, ""
	}
	if path, ok := strings.CutPrefix(rest, "mode of "); ok && strings.HasSuffix(path, " changed") {
		return []change{newChange(command.Mode, unquote(strings.TrimSuffix(path, " changed")), from, to)}
	}
	if path, ok := strings.CutPrefix(rest, "changed group of "); ok {
		return []change{newChange(command.Group, unquote(path), from, to)}
	}
	path, ok := strings.CutPrefix(rest, "changed ownership of ")
	oldUser, oldGroup, _ := strings.Cut(from, ":")
	user, group, _ := strings.Cut(to, ":")
	return slices.DeleteFunc([]change{
		newChange(command.Owner, unquote(path), oldUser, user),
		newChange(command.Group, unquote(path), oldGroup, group),
	}, func(c change) bool { return !ok || c.To == "" || c.To == c.from })
}

func cutLast(s, separator string) (before, after string, found bool) {
	if i := strings.LastIndex(s, separator); i >= 0 {
		return s[:i], s[i+len(separator):], true
	}
	return s, "", false
}

// cutSource reads a source such as /Stage[main]/Class/File[title]/owner from the start of s.
// A title may hold slashes, colons, spaces and brackets.
func cutSource(s string) (m message, rest string) {
	start := 1
	for i := 1; i <= len(s); i++ {
		if i < len(s) && s[i] == '[' {
			i = closingBracket(s, i)
			m.resource, m.property = s[start:min(i+1, len(s))], ""
			continue
		}
		isEnd := i == len(s) || s[i] == ' ' || s[i] == ')' || strings.HasPrefix(s[i:], ": ")
		if isEnd || s[i] == '/' {
			if s[i-1] != ']' {
				m.property = s[start:i]
			}
			start = i + 1
		}
		if isEnd {
			return m, s[i:]
		}
	}
	return message{}, ""
}

func closingBracket(s string, open int) int {
	depth, firstEnd := 0, len(s)
	for i := open; i < len(s); i++ {
		switch s[i] {
		case '[':
			depth++
		case ']':
			// Only before what may follow a resource does a bracket end one.
			canEnd := i+1 == len(s) || strings.IndexByte("/:)", s[i+1]) >= 0 || strings.HasPrefix(s[i+1:], " (")
			if depth--; canEnd && depth <= 0 {
				return i
			} else if canEnd {
				firstEnd = min(firstEnd, i)
			}
		}
	}
	return firstEnd
}
