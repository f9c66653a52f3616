package testrig

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
)

// JSONAt returns the value at a path such as "result.files.0.bits": a string without
// its quotes, and anything else as JSON. The step "#" gives the length of a list.
func JSONAt(document json.RawMessage, path string) (string, error) {
	for step := range strings.SplitSeq(path, ".") {
		var list []json.RawMessage
		var object map[string]json.RawMessage
		index, notIndex := strconv.Atoi(step)
		switch isList := json.Unmarshal(document, &list) == nil && list != nil; {
		case isList && step == "#":
			return strconv.Itoa(len(list)), nil
		case isList && notIndex == nil && index < len(list):
			document = list[index]
		case json.Unmarshal(document, &object) == nil && object[step] != nil:
			document = object[step]
		default:
			return "", fmt.Errorf("no %q of %s in %s", step, path, document)
		}
	}
	var s string
	if document[0] == '"' && json.Unmarshal(document, &s) == nil {
		return s, nil
	}
	return string(document), nil
}

// Findings returns the findings of a JSON report.
func Findings(report string) (finding.List, error) {
	var parsed struct{ Findings finding.List }
	err := json.Unmarshal([]byte(report), &parsed)
	return parsed.Findings, err
}

// FaultIDs returns the ids of a JSON report's errors and warnings, sorted and without repeats.
func FaultIDs(report string) ([]string, error) {
	findings, err := Findings(report)
	return IDs(findings), err
}

// IDs returns the ids of the errors and warnings, sorted and without repeats.
func IDs(findings finding.List) []string {
	var ids []string
	for _, f := range findings {
		if f.Severity != finding.Info {
			ids = append(ids, string(f.ID))
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
