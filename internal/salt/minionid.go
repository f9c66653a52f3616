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
		return finding.Invalidf(`%s %+q is not valid: it is a file's name, so it cannot hold / or \, or be . or ..`,
			flag, name)
	}
	return nil
}

// idProblem says what is wrong with a minion id, or nothing.
func idProblem(id string) string {
	switch {
	case checkFileName("", id) != nil:
		return "is refused by the master, since it is not a file's name"
	case strings.Contains(id, text.BOM):
		return "holds a BOM, so it is not the id that it looks like"
	case text.HasHidden(id):
		return "holds a control or invisible character, so it is not the id that it looks like"
	case id[0] == '.':
		return "starts with a dot, so it can sign in while salt-key does not list it"
	}
	return ""
}
