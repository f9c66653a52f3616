package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/valyala/fastjson"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// report is the part of a doctor.Report that is used here. It is read key by key, because encoding/json
// alone takes longer over a fleet's reports than all the rest of the work.
type report struct {
	host     string
	findings []reportedFinding
	skipped  []doctor.CheckName
	doctor.Diagnosis
}

type reportedFinding struct {
	Finding
	// argv is the command of its remedy, if that needs nothing and is for the host itself.
	// The remedy's words and its quoting are never used.
	argv []string
}

// readReport reads the JSON that any command of nodetrust prints, and says why if it is no report that can be merged.
func readReport(value *fastjson.Value) (report, error) {
	top := object{value, new(string), recentTextsPool.Get().(*recentTexts)}
	defer recentTextsPool.Put(top.recent)
	r, result := report{host: top.text("host")}, top.object("result")
	switch schema, command := value.GetInt("schema"), top.text("command"); {
	case schema > finding.Schema:
		return r, fmt.Errorf("the report has schema %d, which needs a newer nodetrust", schema)
	case command != "doctor":
		return r, fmt.Errorf("it is the output of nodetrust %s, not of doctor", excerpt(command))
	case result.text("status") == "":
		return r, errors.New("doctor failed: " + cmp.Or(top.object("error").text("message"), "it gave no result"))
	}
	r.findings = each(top, "findings", readFinding)
	r.Diagnosis = doctor.Diagnosis{
		Status: doctor.Status(result.text("status")), Asked: inquiry.Asked(result.text("asked")),
		Time: result.time("time"), Listed: result.value.GetBool("listed"), Machine: readMarks(result.object("machine")),
		Components: each(result, "components", func(o object) doctor.Component { return doctor.Component(o.text()) }),
		Expiries:   each(result, "expiries", readExpiry),
		Evidence:   each(result, "evidence", readEvidence),
		Uplinks:    each(result, "uplinks", readUplink),
	}
	for _, check := range result.value.GetArray("checks") {
		if string(check.GetStringBytes("status")) == string(doctor.Skipped) {
			r.skipped = append(r.skipped, doctor.CheckName(result.at(check).text("name")))
		}
	}
	if *top.damaged != "" {
		return r, errors.New("the report is damaged at " + *top.damaged)
	}
	return r, nil
}

func readFinding(o object) reportedFinding {
	f := reportedFinding{Finding: Finding{
		ID: finding.ID(o.text("id")), Severity: finding.Severity(o.text("severity")), Subject: o.text("subject"),
		Message: o.text("message"), Fix: o.text("fix"), Check: o.text("check"),
		CausedBy: finding.ID(o.text("caused_by")),
	}}
	if f.Severity != finding.Error && f.Severity != finding.Warning && f.Severity != finding.Info {
		*o.damaged = "severity"
	}
	if remedy := o.object("remedy"); remedy.text("needs") == string(finding.NeedsNothing) && remedy.text("host") == "" {
		f.argv = remedy.texts("argv")
	}
	return f
}

func readMarks(o object) doctor.Marks {
	return doctor.Marks{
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
		Fingerprint: o.text("fingerprint"),
	}
}

func readUplink(o object) finding.Uplink {
	return finding.Uplink{
		Tool: finding.Tool(o.text("tool")), ID: o.text("id"), Key: o.text("key"), Servers: o.texts("servers"),
		MasterKey: o.text("master_key"), FollowsNewKey: o.value.GetBool("follows_new_key"),
	}
}

// take keeps what is needed of a report.
func (h *Host) take(r report, options Options) {
	h.Components, h.asked, h.marks, h.skipped = r.Components, r.Asked, r.Machine, r.skipped
	if !r.Time.IsZero() {
		h.Time = new(r.Time)
	}
	h.evidence = slices.DeleteFunc(r.Evidence, func(e finding.Evidence) bool { return e.Fingerprint == "" })
	if h.uplinks = r.Uplinks; r.Listed {
		h.list = h
	}
	for _, expiry := range r.Expiries {
		// What had ended when the report was made is among its findings.
		isAhead := expiry.NotAfter.After(options.Now) || h.Time != nil && expiry.NotAfter.After(*h.Time)
		if isAhead && !expiry.NotAfter.After(options.Now.Add(options.ExpiresIn)) {
			h.expiries = append(h.expiries, expiry)
		}
	}
	roots := map[finding.ID]bool{}
	for _, f := range r.findings {
		roots[f.ID] = roots[f.ID] || f.CausedBy == ""
	}
	for _, f := range r.findings {
		if !roots[f.CausedBy] {
			f.CausedBy = ""
		}
		f.remedy = h.vetted(f)
		f.Fix = f.remedy.String()
		h.Findings = append(h.Findings, f.Finding)
	}
	if status := statusOf(h.Findings); r.Status != doctor.Passed && r.Status != doctor.Warning &&
		status != doctor.Failed && status != doctor.Unknown {
		h.couldNotCheck("the report has the status " + excerpt(string(r.Status)) + ", but no finding that says why")
	}
}

func (h *Host) couldNotCheck(message string) {
	remedy := h.withoutReport(message)
	h.add(finding.New(finding.Incomplete, cmp.Or(h.target, h.Source), message, remedy))
}
