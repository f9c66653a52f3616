package ownership

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/catalog"
)

// WriterOf names the resource of the agent's cached catalog that decides a setting's value in a file.
// It is empty if there is none.
func WriterOf(m *machine.Machine, path, setting string) (string, error) {
	a, findErr := findAgent(m)
	file, err := a.catalogPath()
	if err = cmp.Or(findErr, err); err != nil || file == "" {
		return "", err
	}
	cached, err := a.readCatalog(file)
	if err != nil {
		return "", err
	}
	target := settingInFile{m, m.WithoutLinks(path), setting}
	// A File of its own takes a path out of the trees above it.
	hasOwnFile := slices.ContainsFunc(cached.Resources, func(r *catalog.Resource) bool {
		return r.Type == "File" && target.isAt(r.Path())
	})
	for _, r := range cached.Resources {
		if r.Is("noop") || !target.isWrittenBy(r) && (hasOwnFile || !target.isInTreeOf(r)) {
			continue
		}
		if r.File == "" {
			return r.Ref(), nil
		}
		return fmt.Sprintf("%s (%s:%d)", r.Ref(), r.File, r.Line), nil
	}
	return "", nil
}

type settingInFile struct {
	m          *machine.Machine
	path, name string
}

func (s settingInFile) isAt(path string) bool {
	return s.m.IsAbs(path) && s.m.SamePath(s.m.WithoutLinks(path), s.path)
}

func replaces(r *catalog.Resource) bool {
	return r.Text("replace") != "false" && r.Text("replace") != "no"
}

func (s settingInFile) isWrittenBy(r *catalog.Resource) bool {
	mentions := func(word string, parameters ...string) bool {
		return slices.ContainsFunc(parameters, func(name string) bool {
			return strings.Contains(strings.Join(r.Parameters[name].Items, " "), word)
		})
	}
	switch r.Type {
	case "File":
		return (r.HasContent() || r.Text("source") != "") && replaces(r) && s.isAt(r.Path())
	case "Concat_file":
		return replaces(r) && s.isAt(r.Path())
	case "Exec":
		isConfigure := s.m.Base(s.path) == "nodetrust.conf" && mentions("pki configure", "command")
		isInTitle := r.Text("command") == "" && strings.Contains(r.Title, s.name)
		return isConfigure || isInTitle || mentions(s.name, "command")
	case "Augeas":
		return mentions(s.name, "changes")
	}
	// These are ini_setting, file_line, yaml_setting and their like. Some have their file built in.
	isNamed := mentions(s.name, "setting", "key", "line", "match") || strings.HasSuffix(r.Title, "/"+s.name)
	file := cmp.Or(r.Text("path"), r.Text("target"))
	return isNamed && r.Type != "Class" && (file == "" || s.isAt(file))
}

// isInTreeOf reports whether a File copies a directory above the file from its source.
func (s settingInFile) isInTreeOf(r *catalog.Resource) bool {
	isRecursive := r.Is("recurse") || r.Text("recurse") == "remote"
	return r.Type == "File" && isRecursive && r.Text("source") != "" && replaces(r) && s.m.IsAbs(r.Path()) &&
		s.m.Within(s.m.WithoutLinks(r.Path()), s.path)
}
