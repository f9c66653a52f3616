package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/text"
)

var verdictWords = map[Status]string{Passed: "healthy", Warning: "working", Failed: "broken", Unknown: "could not tell"}

func (d Diagnosis) verdict(findings finding.List, assumedSalt string, isDisk bool) string {
	ran, skipped := d.ChecksThat(Passed, Warning, Failed, Unknown), d.ChecksThat(Skipped)
	switch {
	case len(ran) == 0 && len(skipped) > 0:
		return "nothing to check: none of the chosen checks fits this machine."
	case len(ran) == 0:
		return "nothing to check: this machine has no Salt, Puppet or Conjur identity."
	}
	sentences := []string{d.headline(findings, isDisk)}
	if len(skipped) > 0 {
		sentences = append(sentences, "You left out "+text.Count(len(skipped), "check")+".")
	}
	if waiting := d.Waiting.describe(); len(waiting) > 0 {
		sentences = append(sentences, "This server has "+text.Join(waiting)+".")
	}
	if limit := d.describeAsked(ran, isDisk); limit != "" && d.Status != Failed {
		sentences = append(sentences, limit)
	}
	if assumedSalt != "" {
		sentences = append(sentences, "Salt "+assumedSalt+" was assumed.")
	}
	return strings.Join(sentences, " ")
}

// headline names the services that do not work, or else counts what was found.
func (d Diagnosis) headline(findings finding.List, isDisk bool) string {
	word := verdictWords[d.Status]
	down, stopped := d.ServicesThat(finding.Down), d.ServicesThat(finding.Stopped)
	switch {
	case len(down) > 0 && !isDisk:
		return fmt.Sprintf("%s: %s down.", word, withVerb(down))
	case d.Status == Warning && len(stopped) > 0:
		return fmt.Sprintf("stopped: %s not running.", withVerb(stopped))
	case d.Status == Warning && isDisk && findings.Has(finding.ServiceFailing):
		word = "may be down" // The files show no error, but the log says otherwise.
	case d.Status == Warning && !isDisk && len(d.Services) == 0:
		word = "no error" // Nothing has been seen to work.
	}
	return fmt.Sprintf("%s: %s.", word, describe(findings.Tally()))
}

func withVerb(services []string) string {
	if len(services) == 1 {
		return services[0] + " is"
	}
	return text.Join(services) + " are"
}

func describe(tally finding.Tally) string {
	var counts []string
	if tally.Errors > 0 {
		counts = append(counts, text.Count(tally.Errors, "error"))
	}
	if tally.Warnings > 0 {
		counts = append(counts, text.Count(tally.Warnings, "warning"))
	}
	found := text.Join(counts)
	if tally.Unchecked == 0 {
		return cmp.Or(found, "no fault found")
	}
	return strings.TrimPrefix(found+"; "+text.Count(tally.Unchecked, "thing")+" could not be checked", "; ")
}

func (d Diagnosis) isMasterOnly() bool {
	isNotSalt := func(c Component) bool { return !strings.HasPrefix(string(c), "salt-") }
	return slices.Equal(slices.DeleteFunc(slices.Clone(d.Components), isNotSalt), []Component{"salt-master"})
}

// describeAsked says what was not asked, since a fault that only a server can see may hide there.
func (d Diagnosis) describeAsked(ran []string, isDisk bool) string {
	didRun := func(check Check) bool { return check.IsLive() && slices.Contains(ran, string(check.Name)) }
	switch {
	case isDisk && (d.Asked == inquiry.Files || !slices.ContainsFunc(Checks(), didRun)):
		return "Only files were checked."
	case d.Asked == inquiry.Files:
		return "No server was asked."
	case d.Asked == inquiry.Live && slices.Contains(ran, string(liveSalt)) && !d.isMasterOnly():
		return "Add --sign-in to ask whether the master accepts this minion."
	case isDisk:
		return "No daemon could be seen."
	}
	return ""
}
