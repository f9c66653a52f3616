package commands

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/pki"
)

var soonestFlag = &cli.UintFlag{
	Name: "soonest", DefaultText: "all",
	Usage: "with --format prometheus, list only the `N` certificates and CRLs that expire first, and count all",
}

// diagnosis is doctor's result; for a call that failed, one that says so.
func diagnosis(r report) doctorResult {
	if d, ok := r.Result.(doctorResult); ok {
		return d
	}
	d := doctorResult{Diagnosis: doctor.Diagnosis{Status: doctor.Unknown}}
	if r.Error != nil {
		d.Verdict = "could not tell: " + r.Error.Message
	}
	return d
}

// The exit codes of a Nagios plug-in index these.
var nagiosStates = []string{"OK", "WARNING", "CRITICAL", "UNKNOWN"}

func nagiosExit(r report) exitCode {
	state := "OK"
	switch {
	case r.exit == exitNo:
		state = "CRITICAL"
	case r.exit != exitYes:
		state = "UNKNOWN"
	case r.Findings.Proves(finding.Warning):
		state = "WARNING"
	}
	return exitCode(slices.Index(nagiosStates, state))
}

func renderNagios(_ *call, r report) ([]byte, error) {
	// A bar would start the performance data.
	inert := strings.NewReplacer("|", `\x7c`).Replace
	tally := r.Findings.Tally()
	p := &printer{}
	d := diagnosis(r)
	p.line("NODETRUST %s - %s | errors=%d;;;0 warnings=%d;;;0 unchecked=%d;;;0 down=%d;;;0",
		nagiosStates[nagiosExit(r)], inert(d.Verdict), tally.Errors, tally.Warnings, tally.Unchecked,
		len(d.ServicesThat(finding.Down)))
	details := &printer{}
	if !d.isDisk {
		details.services(d.Services, d.findings)
	}
	details.findings(slices.DeleteFunc(r.Findings.Causes(), func(f finding.Finding) bool {
		return f.Severity == finding.Info
	}))
	return append(p.Bytes(), inert(details.String())...), nil
}

// metrics is a Prometheus text file in the making.
type metrics struct {
	bytes.Buffer
	name string
}

func (m *metrics) gauge(name, help string) {
	m.name = "nodetrust_" + name
	fmt.Fprintf(&m.Buffer, "# HELP %s %s\n# TYPE %s gauge\n", m.name, help, m.name)
}

// sample takes its labels as name, value, name, value.
func (m *metrics) sample(value int64, labels ...string) {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text.Escape(pair[1]))+`"`)
	}
	m.WriteString(m.name)
	if len(pairs) > 0 {
		m.WriteString("{" + strings.Join(pairs, ",") + "}")
	}
	fmt.Fprintf(&m.Buffer, " %d\n", value)
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

func renderPrometheus(c *call, r report) ([]byte, error) {
	var m metrics
	d := diagnosis(r)
	m.gauge("ok", "1 if doctor found no fault and every check ran.")
	m.sample(oneIf(r.OK))
	if !d.at.IsZero() {
		m.gauge("last_run_timestamp_seconds", "When these figures were taken.")
		m.sample(d.at.Unix())
	}
	m.gauge("check_ok", "1 if the check ran in full and found no error.")
	for _, check := range d.Checks {
		if check.Status != doctor.Skipped && check.Status != doctor.NotApplicable {
			isOK := check.Status == doctor.Passed || check.Status == doctor.Warning
			m.sample(oneIf(isOK), "check", string(check.Name))
		}
	}
	m.services(d.Services)
	m.gauge("findings", "The number of findings.")
	for list := r.Findings; len(list) > 0; {
		n := sameKind(list)
		m.sample(int64(n), "id", string(list[0].ID), "severity", string(list[0].Severity))
		list = list[n:]
	}
	m.expiries(d, c.number(soonestFlag), c.has(soonestFlag))
	return m.Bytes(), nil
}

func (m *metrics) services(services []finding.Service) {
	m.gauge("service_state", "1 for the state that the service is in.")
	for _, s := range services {
		for _, state := range finding.ServiceStates {
			m.sample(oneIf(s.State == state), "service", s.Name, "state", string(state))
		}
	}
	m.gauge("service_link_ok", "1 if the link is proven, and 0 if it is broken or unknown.")
	for _, s := range services {
		for _, link := range s.Links {
			if link.Status != finding.NotAsked {
				m.sample(oneIf(link.Status == finding.Proven), "service", s.Name, "link", string(link.Name))
			}
		}
	}
}

// expiries writes a series for each certificate and CRL or, if it is limited, for the soonest and a count of all.
func (m *metrics) expiries(d doctorResult, soonest uint, isLimited bool) {
	m.gauge("expiry_seconds", "Seconds until a certificate or CRL expires; negative once it has.")
	// A series may stand once. Of two certificates with one name in a bundle, the first to end counts.
	slices.SortStableFunc(d.Expiries, func(a, b pki.Expiry) int { return a.NotAfter.Compare(b.NotAfter) })
	seen := map[[3]string]bool{}
	for _, e := range d.Expiries {
		if series := [3]string{e.Kind, e.Path, e.Name}; !seen[series] {
			if seen[series] = true; !isLimited || uint(len(seen)) <= soonest {
				m.sample(e.NotAfter.Unix()-d.at.Unix(), "kind", e.Kind, "path", e.Path, "name", e.Name)
			}
		}
	}
	if isLimited {
		m.gauge("expiries", "The number of certificates and CRLs, of which only the soonest to expire are listed.")
		m.sample(int64(len(seen)))
	}
}

// facts is the structured fact "nodetrust".
type facts struct {
	OK         bool               `json:"ok"`
	Status     doctor.Status      `json:"status"`
	Asked      inquiry.Asked      `json:"asked"`
	Components []doctor.Component `json:"components"`
	Errors     []finding.ID       `json:"errors"`
	Warnings   []finding.ID       `json:"warnings"`
	// Services has each service's state, by its name.
	Services map[string]finding.ServiceState `json:"services"`
}

// renderFacts writes key=value lines, which every Facter reads from a .txt file or a
// program. Facter goes by a file's suffix, so for .json and .yaml it writes one structured fact.
func renderFacts(c *call, r report) ([]byte, error) {
	d := diagnosis(r)
	f := facts{OK: r.OK, Status: d.Status, Asked: d.Asked, Components: d.Components}
	f.Services = map[string]finding.ServiceState{}
	var states []string
	for _, s := range d.Services {
		f.Services[s.Name], states = s.State, append(states, s.Name+":"+string(s.State))
	}
	for _, found := range r.Findings {
		switch found.Severity {
		case finding.Error:
			f.Errors = slices.Compact(append(f.Errors, found.ID))
		case finding.Warning:
			f.Warnings = slices.Compact(append(f.Warnings, found.ID))
		}
	}
	if suffix := filepath.Ext(c.text(outFlag)); suffix == ".json" || suffix == ".yaml" {
		return encodeJSON(struct {
			Facts facts `json:"nodetrust"`
		}{f})
	}
	p := &printer{}
	for _, fact := range [][2]string{
		{"ok", strconv.FormatBool(f.OK)}, {"status", string(f.Status)}, {"asked", string(f.Asked)},
		{"components", strings.Join(asStrings(f.Components), ",")},
		{"errors", strings.Join(choices(f.Errors...), ",")}, {"warnings", strings.Join(choices(f.Warnings...), ",")},
		{"services", strings.Join(states, ",")},
	} {
		p.line("nodetrust_%s=%s", fact[0], cmp.Or(fact[1], "none")) // Facter drops a fact with no value
	}
	return p.Bytes(), nil
}
