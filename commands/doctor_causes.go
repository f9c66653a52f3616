package commands

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// causes gives doctor's headings. The first row with a prefix of the finding's id counts.
var causes = []struct {
	heading  string
	prefixes []string
}{
	{"Could not be checked", []string{"check."}},
	{"Settings that the service cannot load", []string{"salt.config.", "puppet.config."}},
	{"Salt has two key directories", []string{"salt.pki."}},
	{"One Salt key in two spellings", []string{"salt.key.text", "salt.denied.same-key"}},
	{"The Salt master holds another key than the minion sends", []string{"salt.denied.", "salt.state."}},
	{"Salt minions that cannot be told apart", []string{"salt.key.shared", "salt.id."}},
	{"The Salt minion does not trust its master", []string{"salt.master-"}},
	{"A Salt key is damaged or incomplete", []string{"salt."}},
	{"Puppet certificates or CRLs outside their dates", []string{"puppet.cert.expir", "puppet.crl.expir", "puppet.cert.not-yet", "puppet.crl.not-yet"}},
	{"Puppet's key, certificate and CA do not fit together", []string{"puppet."}},
	{"The Conjur identity is not what its clients look for", []string{"identity."}},
	{"A service cannot read its files", []string{"ownership.unreadable"}},
	{"A secret is open to everyone", []string{"ownership.exposed"}},
	{"Resources undo each other", []string{"ownership.conflict", "ownership.exec."}},
	{"Owners or modes are not what the service expects", []string{"ownership."}},
	{"Salt's access rules cannot see the minions behind a syndic", []string{"access.syndic."}},
	{"Salt's access rules do not mean what they seem to", []string{"access."}},
}

type causeGroup struct {
	cause    string
	findings finding.List
}

func causeOf(f finding.Finding) string {
	if f.Severity == finding.Info {
		return "Notes"
	}
	for _, cause := range causes {
		if slices.ContainsFunc(cause.prefixes, func(prefix string) bool { return strings.HasPrefix(string(f.ID), prefix) }) {
			return cause.heading
		}
	}
	return "Other"
}

// groupByCause keeps the order of a sorted list, so the causes of errors come first.
func groupByCause(findings finding.List) []causeGroup {
	var groups []causeGroup
	for _, f := range findings {
		cause := causeOf(f)
		i := slices.IndexFunc(groups, func(g causeGroup) bool { return g.cause == cause })
		if i < 0 {
			i, groups = len(groups), append(groups, causeGroup{cause: cause})
		}
		groups[i].findings = append(groups[i].findings, f)
	}
	return groups
}

// withSharedFixOnce leaves a next step that several findings in a row share to the last of them that is shown.
func withSharedFixOnce(findings finding.List) finding.List {
	findings = slices.Clone(findings)
	for list := findings; len(list) > 0; list = list[sameKind(list):] {
		shown := list[:min(sameKind(list), mostOfOneKind)]
		for i := range shown[1:] {
			if shown[i].Fix == shown[i+1].Fix {
				shown[i].Fix = ""
			}
		}
	}
	return findings
}
