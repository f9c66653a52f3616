package fleet

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

// saltsChatter matches what salt prints around the returns: with --batch, -v or --show-jid, and when a minion fails.
var saltsChatter = regexp.MustCompile(`^(Executing run on \[.*\]|(Executing job with jid|jid:) \w+|-{20,}|` +
	`ERROR: Minions returned with non-zero exit code)$`)

// readSaltsLine reports whether a line is one of salt's own. With --batch, that is how it names a silent minion.
func (p *parser) readSaltsLine(line string) bool {
	rest, isOfMinion := strings.CutPrefix(line, "Minion ")
	id, isSilent := strings.CutSuffix(rest, " did not respond. No job will be sent.")
	if isOfMinion && isSilent {
		p.emit(answer{origin: origin{carrier: bySalt, target: id}, problem: "the minion did not respond"})
		return true
	}
	return saltsChatter.MatchString(line)
}

// isEvent reports whether a line is from salt-run state.event, which alone shows each answer of clones with one id.
func isEvent(line string) bool {
	_, data, _ := strings.Cut(line, "\t")
	return strings.HasPrefix(data, "{") && strings.Contains(data, `"_stamp"`)
}

// isSaltsJob reports whether the members are the start of what salt-run jobs.list_job prints.
func isSaltsJob(members []member) bool {
	return slices.ContainsFunc(members, func(m member) bool { return m.key == "Target-type" })
}

func (p *parser) emitMinions(members []member) (none []member) {
	for _, m := range members {
		// With --batch, these two stand beside the minion's id. No minion returns a number.
		isNumber := strings.Trim(string(m.value), `"-0123456789_`) == ""
		if !isNumber || m.key != "retcode" && m.key != "jid" {
			p.emit(answer{origin: origin{carrier: bySalt, line: m.line, target: m.key}, data: string(m.value)})
		}
	}
	return members[:0]
}

// timeOfJob is when the job began that salt names in "Minion did not return". It is zero for any other text.
func timeOfJob(printed string) time.Time {
	const layout = "20060102150405"
	_, jid, _ := strings.Cut(printed, "jobs.lookup_jid ")
	began, _ := time.Parse(layout, jid[:min(len(jid), len(layout))])
	return began
}
