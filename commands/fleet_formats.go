package commands

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/fleet"
	"github.com/nodetrust/nodetrust/internal/text"
)

// A large fleet's JSON and CSV are written piece by piece, since they are larger than all that is kept of its reports.

func (r fleetResult) writeJSON(out io.Writer) error {
	summary := startJSON(out, fleet.Summary{Status: r.Status, Verdict: r.Verdict})
	fillList(summary, "hosts", slices.Values(r.Hosts), writeHostJSON)
	fillList(summary, "outages", slices.Values(r.Outages), writeJSON)
	fillList(summary, "causes", slices.Values(r.Causes), writeJSON)
	fillList(summary, "expiries", slices.Values(r.Expiries), writeJSON)
	fillList(summary, "unreported", slices.Values(r.Unreported), writeJSON)
	return summary.finish()
}

func writeHostJSON(out io.Writer, h *fleet.Host) error {
	host := startJSON(out, struct {
		*fleet.Host
		Findings []fleet.Finding `json:"findings"`
	}{Host: h})
	fillList(host, "findings", h.Findings(), writeJSON)
	return host.finish()
}

// streamFleetCSV gives nil for a call that has failed.
func streamFleetCSV(r report) func(io.Writer) error {
	if result, ok := r.Result.(fleetResult); ok {
		return result.writeCSV
	}
	return nil
}

func (r fleetResult) writeCSV(out io.Writer) error {
	buffered := bufio.NewWriterSize(out, 64<<10) // It keeps its first error, for the table to report.
	// Without the mark, Excel takes the file for the local code page.
	if !isASCII(r.rows()) {
		_, _ = buffered.WriteString(text.BOM)
	}
	table := csv.NewWriter(buffered)
	for cells := range r.rows() {
		for i, cell := range cells {
			cells[i] = asSpreadsheetText(cell)
		}
		if err := table.Write(cells); err != nil {
			return err
		}
	}
	table.Flush()
	return cmp.Or(table.Error(), buffered.Flush())
}

// rows gives a row to each finding of each host, and one to a host that has none.
func (r fleetResult) rows() iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		goesOn := yield([]string{
			"host", "status", "id", "severity", "subject", "message", "fix", "caused_by", "time", "target", "source",
		})
		for i := 0; goesOn && i < len(r.Hosts); i++ {
			h, hasFindings := r.Hosts[i], false
			for f := range h.Findings() {
				if hasFindings = true; !yield(rowOf(h, f)) {
					return
				}
			}
			goesOn = hasFindings || yield(rowOf(h, fleet.Finding{}))
		}
	}
}

func rowOf(h *fleet.Host, f fleet.Finding) []string {
	made := ""
	if h.Time != nil {
		made = text.Timestamp(*h.Time)
	}
	return []string{
		h.Name, string(h.Status), string(f.ID), string(f.Severity), f.Subject, f.Message, f.Fix, string(f.CausedBy),
		made, h.Target, h.Source,
	}
}

// isASCII reports whether the cells are, once they are escaped.
func isASCII(rows iter.Seq[[]string]) bool {
	isWide := func(r rune) bool { return r > '~' }
	for cells := range rows {
		for _, cell := range cells {
			if strings.ContainsFunc(cell, isWide) && strings.ContainsFunc(text.Escape(cell), isWide) {
				return false
			}
		}
	}
	return true
}

// asSpreadsheetText puts an apostrophe before what a spreadsheet would take for a formula. Where the list separator
// is a semicolon, a cell can also start after one.
func asSpreadsheetText(cell string) string {
	parts := strings.Split(text.Escape(cell), ";")
	for i, part := range parts {
		if strings.IndexAny(strings.TrimLeft(part, ` "`), "=+-@＝＋－＠") == 0 {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
