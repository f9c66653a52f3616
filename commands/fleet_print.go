package commands

import (
	"fmt"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/fleet"
	"github.com/nodetrust/nodetrust/internal/text"
)

type fleetResult struct {
	fleet.Summary
	// expiresIn is the flag as it was typed.
	expiresIn string
}

func (r fleetResult) print(p *printer) {
	p.tookFindings, p.isThisHost = true, nil // Among many hosts, each step names its own.
	for _, o := range r.Outages[:min(len(r.Outages), mostOfOneKind)] {
		p.prose("", fmt.Sprintf("%s is %s on %s: %s", o.Service, o.State, text.Count(len(o.Hosts), "host"),
			text.Join(o.Labels)))
	}
	if len(r.Outages) > 0 {
		p.line("")
	}
	for _, cause := range r.Causes {
		heading := p.wrap("", fmt.Sprintf("%s %s on %s: %s", cause.Severity, cause.ID, text.Count(cause.Count, "host"),
			text.Join(cause.Labels)), "    ")
		severity := string(cause.Severity)
		p.WriteString(p.paint(cause.Severity, severity) + strings.TrimPrefix(heading, severity))
		message := shortenFingerprints(text.Sentence(cause.Message, cause.Example.Subject))
		if cause.Count > 1 && !names(message, cause.Labels[0]) {
			message = cause.Labels[0] + ": " + message
		}
		p.prose("  ", message)
		p.remedy(cause.Example.Remedy)
		p.line("")
	}
	r.printExpiries(p)
	r.printUnreported(p)
	p.prose("verdict: ", r.Verdict)
}

func (r fleetResult) printExpiries(p *printer) {
	if len(r.Expiries) == 0 {
		return
	}
	p.line("Expires within %s", r.expiresIn)
	for _, e := range r.Expiries[:min(len(r.Expiries), mostOfOneKind)] {
		p.line("  %s  %s %s, on %s", e.NotAfter.UTC().Format(time.DateOnly), e.Kind, e.Name, text.Join(e.Labels))
	}
	if more := len(r.Expiries) - mostOfOneKind; more > 0 {
		p.line("  ... and %d more. Add --json to see them all.", more)
	}
	p.line("")
}

func (r fleetResult) printUnreported(p *printer) {
	if len(r.Unreported) == 0 {
		return
	}
	p.line("No report came")
	for rest := r.Unreported; len(rest) > 0; {
		first := rest[0]
		var ids []string
		for ; len(rest) > 0 && rest[0].Server == first.Server && rest[0].Tool == first.Tool; rest = rest[1:] {
			if ids = append(ids, rest[0].ID); !rest[0].LastSeen.IsZero() {
				ids[len(ids)-1] += " (last seen " + rest[0].LastSeen.UTC().Format(time.DateOnly) + ")"
			}
		}
		what := "accepted id"
		if first.Tool == finding.Puppet {
			what = "signed certificate"
		}
		p.line("  for %s on %s: %s", text.Count(len(ids), what), first.Server, text.Join(ids))
	}
	p.line("")
}
