package claims

import (
	"fmt"
	"strings"

	"github.com/nodetrust/nodetrust/pki/ownership/internal/command"
)

// PartyKind says what sort of thing sets a value.
type PartyKind int

// The kinds of party.
const (
	// Outside is something that no catalog, report or log shows, such as a cron job.
	Outside PartyKind = iota
	// File is a File resource.
	File
	// Setting is one of Puppet's own settings, which Puppet enforces on every run.
	Setting
	// Exec is an Exec resource.
	Exec
)

// Party is one side of a conflict.
type Party struct {
	Kind PartyKind
	// Title is the title of a resource, or the name of a setting.
	Title string
	// Resource is Type[title] or Setting[name], and is empty for a party outside Puppet.
	Resource string
	Value    string
	File     string
	Line     int
}

// resourceParty returns the party for a reference in Puppet's syntax, such as Exec[lock down].
func resourceParty(reference, file string, line int) Party {
	resourceType, title, _ := strings.Cut(strings.TrimSuffix(reference, "]"), "[")
	party := Party{Kind: File, Title: title, Resource: reference, File: file, Line: line}
	if resourceType == "Exec" {
		party.Kind = Exec
	}
	return party
}

// IsSetting reports whether the party is Puppet itself.
func (p Party) IsSetting() bool { return p.Kind == Setting }

// IsExec reports whether the party is an Exec.
func (p Party) IsExec() bool { return p.Kind == Exec }

// IsEnterpriseExec reports whether the party has the title of an Exec that Puppet Enterprise declares.
func (p Party) IsEnterpriseExec() bool { return p.IsExec() && enterpriseCommand(p.Title) != nil }

// Describe names the party and where it is declared.
func (p Party) Describe() string {
	switch {
	case p.Kind == Outside:
		return "something else"
	case p.Kind == Setting:
		return "Puppet's own setting " + p.Title
	case p.File != "":
		return fmt.Sprintf("%s (%s:%d)", p.Resource, p.File, p.Line)
	}
	return p.Resource
}

// enterpriseCommand returns the command behind a title that Puppet Enterprise gives its Execs, or nil.
func enterpriseCommand(title string) []string {
	subject, value, found := strings.Cut(title, " contents to ")
	if path, ok := strings.CutPrefix(subject, "Set user/group of "); ok && found {
		return []string{"chown", "-R", value, path}
	}
	if path, ok := strings.CutPrefix(subject, "Set perms of "); ok && found {
		return []string{"find", path, "-type", "f", "-exec", "chmod", value, "{}", ";"}
	}
	return nil
}

// effectsOfTitle works out what an Exec does from its title, which is all that a report or a log gives.
func effectsOfTitle(title string) []command.Effect {
	if args := enterpriseCommand(title); args != nil {
		return command.ReadArgs(args, "", nil).Effects
	}
	return command.ReadLine(title, "", nil).Effects
}
