package claims

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/runs"
)

// isRelative reports whether an Exec's output named the file from a working directory.
func (ix *Index) isRelative(s *runs.Series) bool { return s.Path != "" && !ix.m.IsAbs(s.Path) }

// isUnplaced reports whether nothing shows which file such a name stands for.
func (ix *Index) isUnplaced(s *runs.Series) bool { return ix.isRelative(s) && ix.placed[s] == "" }

// placeRelativePaths finds the file behind each relative path: from the Exec's command, or
// else from the Files that change it back, or else from the Exec's cwd.
func (ix *Index) placeRelativePaths() {
	byExec := map[string][]*runs.Series{}
	for _, s := range ix.series {
		if ix.isRelative(s) {
			byExec[s.Resource] = append(byExec[s.Resource], s)
		}
	}
	if len(byExec) == 0 {
		return
	}
	claimsByExec := map[string][]*claim{}
	for _, c := range ix.claims {
		claimsByExec[c.Resource] = append(claimsByExec[c.Resource], c)
	}
	fileChanges := map[string][]*runs.Series{}
	for _, s := range ix.series {
		if s.Path == "" && s.Attribute != "" {
			name := ix.m.Base(ix.pathOf(s))
			fileChanges[name] = append(fileChanges[name], s)
		}
	}
	for exec, changes := range byExec {
		var cwd string
		if declared := ix.catalog.Find(exec); declared != nil && ix.m.IsAbs(declared.Text("cwd")) {
			cwd = declared.Text("cwd")
		}
		shownDir := ix.workDirShownBy(fileChanges, changes)
		for _, s := range changes {
			if dir := cmp.Or(ix.workDirOfClaims(claimsByExec[exec], cwd, s), shownDir, cwd); dir != "" {
				ix.placed[s] = ix.m.Join(dir, s.Path)
			}
		}
	}
}

// workDirOfClaims returns the directory from which the path of a change leads to a file that the
// command is known to set. That is its cwd, unless the command has changed directory itself.
func (ix *Index) workDirOfClaims(claims []*claim, cwd string, s *runs.Series) string {
	var dirs []string
	if cwd != "" {
		dirs = append(dirs, cwd)
	}
	for _, c := range claims {
		for dir := c.root; ix.m.Dir(dir) != dir; dir = ix.m.Dir(dir) {
			dirs = append(dirs, ix.m.Dir(dir))
		}
		dirs = append(dirs, c.root)
	}
	isOwn := func(c appliedClaim) bool { return c.Resource == s.Resource && c.attribute == s.Attribute }
	for _, dir := range dirs {
		path := ix.links.resolve(ix.m.Join(dir, s.Path), true)
		if slices.ContainsFunc(ix.claimsOn(targetFile{path, machine.File}), isOwn) {
			return dir
		}
	}
	return ""
}

// workDirShownBy returns the directory from which most of an Exec's changes lead
// to a file that a File changes in the same run. It returns nothing for a tie.
func (ix *Index) workDirShownBy(fileChanges map[string][]*runs.Series, changes []*runs.Series) string {
	votes := map[string]int{}
	for _, s := range changes {
		ending := ix.m.Join("/", s.Path)
		for _, other := range fileChanges[ix.m.Base(ending)] {
			dir, endsSo := strings.CutSuffix(ix.pathOf(other), ending)
			if endsSo && other.Attribute == s.Attribute && other.To != s.To && other.SharesRun(s) {
				votes[dir+"/"]++
			}
		}
	}
	var best string
	most := 0
	for dir, count := range votes {
		if count > most {
			best, most = dir, count
		} else if count == most {
			best = ""
		}
	}
	return best
}
