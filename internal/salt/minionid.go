package salt

import (
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
)

func dropHidden(r rune) rune {
	if text.IsHidden(r) {
		return -1
	}
	return r
}

// checkFileName refuses an id or name that would not be one file's name.
func checkFileName(flag, name string) error {
	if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\\\x00") {
		return finding.Invalidf(
			`%s %+q is not valid: it is used as a file name, so it cannot contain / or \, or be . or ..`,
			flag, name)
	}
	return nil
}

// idProblem says what is wrong with a minion id, or nothing.
func idProblem(id string) string {
	switch {
	case checkFileName("", id) != nil:
		return "is refused by the master, because it is not a valid file name"
	case strings.Contains(id, text.BOM):
		return "contains an invisible byte order mark (BOM), so it is not the id that it looks like"
	case text.HasHidden(id):
		return "contains a control or invisible character, so it is not the id that it looks like"
	case id[0] == '.':
		return "starts with a dot, so the minion can authenticate but salt-key does not list it"
	}
	return ""
}
