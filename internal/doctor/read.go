package doctor

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
)

// ReadReport is the one reader of what doctor --json prints, in this release and the earlier ones. It reads the part
// that other machines act on, key by key, because encoding/json alone takes longer over a fleet's reports than all
// the rest of the work. The value must be from ParseJSON, and the report keeps none of its memory.
func ReadReport(value gjson.Result) (Report, error) {
	reading := &reading{recent: recentTextsPool.Get().(*recentTexts), room: mostListBytes}
	defer recentTextsPool.Put(reading.recent)
	top := reading.open(value.Raw)
	r := Report{Schema: int(gjson.Parse(top.member("schema")).Num), Host: top.text("host")}
	result := top.object("result")
	switch r.Command = top.text("command"); {
	case r.Schema > finding.Schema:
		return r, fmt.Errorf("the report has schema %d, which needs a newer nodetrust", r.Schema)
	case r.Command == "":
		return r, errNoReport
	case r.Command != "doctor":
		return r, fmt.Errorf("%w, but of nodetrust %s", errNoReport, text.Excerpt(r.Command))
	case result.text("status") == "":
		return r, errors.New("doctor failed: " + cmp.Or(top.object("error").text("message"), "it gave no result"))
	}
	evidence := each(result, "evidence", readEvidence)
	r.Findings = each(top, "findings", readFinding)
	r.Result = Diagnosis{
		Status: Status(result.text("status")), Asked: inquiry.Asked(result.text("asked")),
		Time: result.time("time"), Listed: result.isTrue("listed"), Machine: readMarks(result.object("machine")),
		Components: each(result, "components", func(o object) Component { return Component(o.asText()) }),
		Services:   each(result, "services", readService),
		Checks:     each(result, "checks", readCheck),
		Expiries:   each(result, "expiries", readExpiry),
		Uplinks:    each(result, "uplinks", readUplink),
		Evidence:   evidence,
	}
	return r, reading.err()
}

var errNoReport = errors.New("it is not the output of nodetrust doctor --json")

// readFinding leaves out the words of the remedy, and its quoting, which are never passed on.
func readFinding(o object) finding.Finding {
	f := finding.Finding{
		ID: finding.ID(o.text("id")), Severity: finding.Severity(o.text("severity")), Subject: o.text("subject"),
		Message: o.text("message"), Fix: o.text("fix"), Check: o.text("check"),
	}
	if f.Severity != finding.Error && f.Severity != finding.Warning && f.Severity != finding.Info {
		o.damaged = "severity"
	}
	if r := o.object("remedy"); r.raw != "" {
		f.Remedy = &finding.Remedy{Needs: finding.Need(r.text("needs")), Host: r.text("host"), Argv: r.texts("argv")}
	}
	return f.Following(finding.ID(o.text("caused_by")))
}

func readCheck(o object) CheckStatus {
	return CheckStatus{Name: CheckName(o.text("name")), Status: Status(o.text("status"))}
}

func readService(o object) finding.Service {
	return finding.Service{
		Name: o.text("name"), ID: o.text("id"), State: finding.ServiceState(o.text("state")),
		Links: each(o, "links", readLink),
	}
}

func readLink(o object) finding.Link {
	return finding.Link{
		Name: finding.LinkName(o.text("name")), Status: finding.LinkStatus(o.text("status")), Detail: o.text("detail"),
	}
}

func readMarks(o object) Marks {
	return Marks{
		OS: machine.OS(o.text("os")), FQDN: o.text("fqdn"), ID: o.text("id"), Hardware: o.text("hardware"),
		Cards: o.texts("cards"), Boot: o.text("boot"), Started: o.time("started"), Namespace: o.text("namespace"),
	}
}

func readExpiry(o object) keydir.Expiry {
	return keydir.Expiry{Kind: o.text("kind"), Name: o.text("name"), NotAfter: o.time("not_after")}
}

func readEvidence(o object) finding.Evidence {
	return finding.Evidence{
		Tool: finding.Tool(o.text("tool")), Kind: finding.EvidenceKind(o.text("kind")), ID: o.text("id"),
		Fingerprint: o.text("fingerprint"), Text: o.text("text"), Serial: o.text("serial"), Issuer: o.text("issuer"),
		LastSeen: o.time("last_seen"),
	}
}

func readUplink(o object) finding.Uplink {
	return finding.Uplink{
		Tool: finding.Tool(o.text("tool")), ID: o.text("id"), Key: o.text("key"), Servers: o.texts("servers"),
		MasterKey: o.text("master_key"), FollowsNewKey: o.isTrue("follows_new_key"),
		AnnouncedKeys: o.texts("announced_keys"),
	}
}
