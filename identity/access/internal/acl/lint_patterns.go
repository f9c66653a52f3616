package acl

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text"
)

// lookalikes are real functions whose names start with the name of another module or function.
const lookalikes = `
	testinfra.file pkgng.install pkg_resource.version system.reboot sysctl.assign
	servicenow.set_change_request_state statuspage.create github.add_repo network.mod_hostname iptables.flush
	logrotate.set cpan.install keystone.user_create dockercompose.up grains.items grains.setval pillar.items
	cmd.run_all cmd.run_bg cmd.script_retcode state.sls_id state.show_sls_id file.readlink service.disabled
	service.enabled pkg.upgrade_available pkg.version_cmp test.arg_repr key.list_all key.gen_accept key.accept_dict
	key.delete_dict`

var isWord = regexp.MustCompile(`^\w+$`).MatchString

// regex reports whether a pattern can match anything.
func (l *linter) regex(pattern python.Value) bool {
	if pattern.Kind != python.Str {
		l.invalid(pattern, "put it in quotes", "the pattern %s is not a YAML string, so it matches nothing",
			AsYAML(pattern))
		return false
	}
	err := l.Regexes.Check(pattern.Text)
	if err != nil {
		fix := "correct the regex"
		if strings.HasPrefix(pattern.Text, "*") {
			fix = "write .* to match any text, because the pattern is a regex and not a glob"
		}
		l.invalid(pattern, fix, "%s is not a valid regex (%v), so it matches nothing", AsYAML(pattern), err)
	}
	return err == nil
}

// function checks a pattern that names a module or a function, but is tied only to the start.
func (l *linter) function(pattern python.Value, withModule bool) {
	if !l.regex(pattern) {
		return
	}
	spelled := strings.TrimPrefix(pattern.Text, "^")
	module, function, hasDot := strings.Cut(strings.Replace(spelled, `\.`, ".", 1), ".")
	switch {
	case !withModule:
		if hasDot && isWord(module) && isWord(function) {
			l.invalid(pattern, fmt.Sprintf("write '%s$'", function),
				"%s is matched against only the function's name in this position, without its module, so it does not "+
					"allow %s.%s",
				AsYAML(pattern), module, function)
		} else if isWord(spelled) {
			l.openEnded = append(l.openEnded, pattern)
		}
	case !hasDot && isWord(strings.TrimSuffix(module, "*")):
		module = strings.TrimSuffix(module, "*")
		l.invalid(pattern, fmt.Sprintf(`write '%s\..*' to allow only that module`, module),
			"%s allows every function that starts with %s%s",
			AsYAML(pattern), requiredStart(spelled), l.alsoAllowed(pattern, module+".", ", such as "))
	case isWord(module) && function == "*" && !strings.Contains(spelled, `\.`):
		l.broad(pattern, l.alsoAllowed(pattern, module+".", ""), module+`\..*`)
	case isWord(module) && isWord(function):
		l.broad(pattern, l.alsoAllowed(pattern, module+"."+function+" ", ""), module+`\.`+function+"$")
	}
}

// requiredStart is what a word with a star after it must start with: the star makes its last letter optional.
func requiredStart(pattern string) string {
	if word, ok := strings.CutSuffix(pattern, "*"); ok {
		return fmt.Sprintf("%q", word[:len(word)-1])
	}
	return fmt.Sprintf("%q", pattern)
}

// alsoAllowed returns a real function that the pattern allows though it does not start with meant, after a lead-in.
func (l *linter) alsoAllowed(pattern python.Value, meant, leadIn string) string {
	for function := range strings.FieldsSeq(lookalikes) {
		if !strings.HasPrefix(function+" ", meant) && l.matches(pattern, function) {
			return leadIn + function
		}
	}
	return ""
}

func (l *linter) broad(pattern python.Value, alsoAllowed, exact string) {
	if alsoAllowed == "" {
		l.openEnded = append(l.openEnded, pattern)
		return
	}
	l.flaw(finding.Warning, pattern,
		fmt.Sprintf("%s also allows %s, because it is a regex that only has to match the start of the name",
			AsYAML(pattern), alsoAllowed), "write '"+exact+"'")
}

// reportOpenEnded makes one remark, since nearly every configuration has such patterns.
func (l *linter) reportOpenEnded() {
	if len(l.openEnded) == 0 {
		return
	}
	spelled := lists.Map(l.openEnded, AsYAML)
	slices.Sort(spelled)
	l.report(Flaw{
		finding.Info, l.openEnded[0].Origin,
		"these function patterns also allow any longer name that starts the same way: " +
			text.Join(slices.Compact(spelled)),
		`write 'module\.function$' for one function, and 'module\..*' for one module`,
	})
}
