package puppet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// checkAllowlist examines the list of the certnames that PuppetDB answers.
func (a *auditor) checkAllowlist(db puppetconf.PuppetDB) {
	path := db.Allowlist
	if path == "" {
		return
	}
	data, err := a.m.ReadFile(path, limit.Settings)
	// PuppetDB compares whole lines: it trims nothing, and knows no comments, patterns or byte order marks.
	exact := strings.Split(text.ToLF(string(data)), "\n")
	var meant []string
	for _, line := range text.Lines(data) {
		name, _, _ := strings.Cut(line, "#")
		if name = strings.ToLower(strings.TrimSpace(name)); name != "" {
			meant = append(meant, name)
		}
	}
	remedy := func(whose string) *finding.Remedy {
		return finding.NeedsPerson.Remedy(finding.Do("give "+path+" a line with nothing but the certname of "+whose+
			", and save it as plain UTF-8"), a.restart(puppetDBService(a.dir.config)))
	}
	const why = "Such a line counts only if it is the exact certname, with no space, comment or byte order mark"
	server := a.localClientOf(db)
	switch miswritten := linesLacking(meant, exact); {
	case machine.IsAbsent(err):
		a.Findings.Add(finding.PuppetConfigInvalid, path,
			"PuppetDB's certificate allowlist "+path+" is missing, so PuppetDB will not start",
			remedy("each Puppet Server"))
	case err != nil:
		a.Findings.CouldNotCheck(path, err)
	case server != "" && !slices.Contains(exact, server):
		message := fmt.Sprintf("PuppetDB's certificate allowlist %s does not have %s, so PuppetDB answers this Puppet "+
			"Server with 403 and stores nothing for it", path, server)
		if slices.Contains(meant, server) {
			message += ". One line nearly matches. " + why
		}
		a.Findings.Add(finding.PuppetRequestForbidden, path, message, remedy("this server"))
	case len(miswritten) == len(meant):
		a.Findings.Add(finding.PuppetRequestForbidden, path,
			"no line of PuppetDB's certificate allowlist "+path+" is exactly a certname, so PuppetDB answers every "+
				"Puppet Server with 403", remedy("each Puppet Server"))
	case len(miswritten) > 0:
		a.Findings.AddAs(finding.Warning, finding.PuppetRequestForbidden, path,
			fmt.Sprintf("PuppetDB answers %s with 403, though its certificate allowlist %s seems to have a line for "+
				"that. %s", clip(text.Join(miswritten)), path, why), remedy("each such client"))
	}
}

// linesLacking returns the names that no line has exactly.
func linesLacking(names, lines []string) []string {
	has := map[string]bool{}
	for _, line := range lines {
		has[line] = true
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return has[name] })
}

// localClientOf returns the certname of this machine's Puppet Server if that surely uses this PuppetDB, or else "".
func (a *auditor) localClientOf(db puppetconf.PuppetDB) string {
	server, err := a.dir.serverBeside(a.m)
	if !a.dir.config.HasServer || err != nil { // the audit of the server reports the error
		return ""
	}
	for _, route := range server.config.NamedPuppetDBs() {
		if route.Port == db.TLSPort && (route.Host == server.ID || a.m.IsOwnName(route.Host)) {
			return server.ID
		}
	}
	return ""
}
