package conjurconf

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/internal/text/yamldoc"
)

// Setting is a value to write. An empty Text removes the setting.
type Setting struct {
	Key  Key
	Text string
	// IsRequired keeps a setting whose Text is empty, for a client that fails without the line.
	IsRequired bool
}

// PlanFile plans to give a conjur.conf or a .conjurrc the settings. Its other lines are kept.
func PlanFile(m *machine.Machine, p *plan.Plan, path string, settings []Setting) error {
	data, err := m.ReadFile(path, limit.Settings)
	if err != nil && !machine.IsAbsent(err) {
		return err
	}
	var changed []string
	if encoding := text.EncodingOf(data); encoding != text.Plain {
		changed = append(changed, "it was "+string(encoding))
	}
	content := string(text.Decode(data))
	for _, setting := range settings {
		edited, err := edit(path, content, setting)
		if err != nil {
			return err
		}
		if edited != content {
			content, changed = edited, append(changed, string(setting.Key))
		}
	}
	return p.Write(path, machine.Content{Data: []byte(content)}, strings.Join(changed, ", "))
}

// edit changes the lines of one setting, and checks that the others read as before.
func edit(path, content string, setting Setting) (string, error) {
	before, err := parse(path, []byte(content))
	old := yamldoc.Get(before, string(setting.Key))
	if err != nil || yamldoc.Text(old) == setting.Text && (old != nil || !setting.IsRequired) {
		return content, err
	}
	edited := splice(content, before, setting)
	after, err := parse(path, []byte(edited))
	ok := err == nil && yamldoc.Text(yamldoc.Get(after, string(setting.Key))) == setting.Text
	for i := 0; ok && before != nil && i < len(before.Content); i += 2 {
		key := before.Content[i].Value
		ok = key == string(setting.Key) ||
			yamldoc.Text(yamldoc.Get(before, key)) == yamldoc.Text(yamldoc.Get(after, key))
	}
	if !ok {
		return "", finding.Invalidf(
			"in %s, %s cannot be set without changing other settings. Rewrite the file with one \"name: value\" on "+
				"each line",
			path, setting.Key)
	}
	return edited, nil
}

// splice puts the setting in place of the lines that give it, or else at the end.
func splice(content string, top *yaml.Node, setting Setting) string {
	lines, lineEnd := text.Lines([]byte(content)), "\n"
	if strings.Contains(content, "\r\n") {
		lineEnd = "\r\n"
	}
	if n := len(lines); n > 0 && lines[n-1] == "..." {
		lines = lines[:n-1] // nothing may follow the mark that ends a document
	}
	at, comment := len(lines), ""
	if top != nil {
		for i, end := len(top.Content)-2, len(lines); i >= 0; i -= 2 {
			start := min(top.Content[i].Line-1, end)
			if top.Content[i].Value == string(setting.Key) {
				for end > start+1 && isBlankOrComment(lines[end-1]) {
					end--
				}
				lines, at, comment = slices.Delete(lines, start, end), start, top.Content[i+1].LineComment
			}
			end = start
		}
	}
	if setting.Text != "" || setting.IsRequired {
		lines = slices.Insert(lines, at, spell(setting, comment, top)...)
	}
	return strings.Join(append(lines, ""), lineEnd)
}

func isBlankOrComment(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#'
}

// spell writes a setting, indented like the others.
func spell(setting Setting, comment string, top *yaml.Node) []string {
	value := &yaml.Node{Kind: yaml.ScalarNode, Value: setting.Text}
	if setting.Key != Version {
		_ = value.Encode(setting.Text) // this also quotes what only YAML 1.1 takes for a boolean
	}
	value.LineComment = comment
	data, _ := yaml.Marshal(map[Key]*yaml.Node{setting.Key: value}) // a string can always be encoded
	lines := text.Lines(data)
	for i := 0; top != nil && i < len(lines); i++ {
		lines[i] = strings.Repeat(" ", top.Column-1) + lines[i]
	}
	return lines
}
