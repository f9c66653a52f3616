package puppetconf

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nodetrust/nodetrust/internal/text"
)

// Metadata is what braces after a file setting say: {owner = service, mode = 640}.
type Metadata struct{ Owner, Group, Mode string }

type setting struct {
	value    string
	metadata Metadata
	origin   string
}

// sections holds the settings of puppet.conf by section and name.
type sections map[Section]map[string]setting

var (
	headerPattern   = regexp.MustCompile(`^\s*\[([\pL\pN_]+)\]\s*$`)
	settingPattern  = regexp.MustCompile(`^\s*([\pL\pN_]+)\s*=\s*(.*?)\s*$`)
	bracesPattern   = regexp.MustCompile(`\{\s*([^}]+)\}`)
	optionPattern   = regexp.MustCompile(`^\s*(owner|group|mode)\s*=\s*(\w+)\s*$`)
	variablePattern = regexp.MustCompile(`\$\w+`)
)

// parse reads puppet.conf. Any error makes Puppet ignore the whole file.
func parse(path string, data []byte) (sections, error) {
	if encoding := text.EncodingOf(data); encoding != text.Plain {
		return nil, fmt.Errorf("it is saved as %s, and must be plain UTF-8", encoding)
	}
	all, current := sections{}, Main
	for i, line := range strings.Split(string(data), "\n") {
		trimmed := strings.TrimSpace(line)
		header, assignment := headerPattern.FindStringSubmatch(line), settingPattern.FindStringSubmatch(line)
		var err error
		switch {
		case !utf8.ValidString(line):
			err = errors.New("it is not UTF-8")
		case strings.Contains(trimmed, "\r"):
			err = errors.New("it has CR line endings, which Puppet does not treat as line endings")
		case header != nil:
			current = Section(header[1])
			if !slices.Contains([]Section{Main, Server, master, Agent, user}, current) {
				err = fmt.Errorf("[%s] is not one of the sections main, server, master, agent and user", current)
			}
		case assignment != nil:
			err = all.add(current, assignment[1], assignment[2], fmt.Sprintf("%s:%d", path, i+1))
		case strings.HasPrefix(trimmed, ";"):
			err = errors.New("a comment must start with #, not ;")
		case trimmed != "" && trimmed[0] != '#':
			err = errors.New("it is not a [section], a setting = value or a # comment")
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return all, nil
}

func (s sections) add(section Section, name, value, origin string) error {
	if strings.IndexAny(value, `"'`) == 0 {
		value = value[1:]
	}
	if last := len(value) - 1; last >= 0 && strings.LastIndexAny(value, `"'`) == last {
		value = value[:last]
	}
	entry := setting{value: value, origin: origin}
	if braces := bracesPattern.FindStringSubmatch(value); braces != nil {
		entry.value = strings.Replace(value, braces[0], "", 1)
		fields := map[string]*string{
			"owner": &entry.metadata.Owner, "group": &entry.metadata.Group, "mode": &entry.metadata.Mode,
		}
		for option := range strings.SplitSeq(strings.TrimRight(braces[1], ", "), ",") {
			pair := optionPattern.FindStringSubmatch(option)
			if pair == nil || pair[1] == "mode" && strings.Trim(pair[2], "0123456789") != "" {
				return fmt.Errorf("braces in %s may contain only owner, group and mode (a variable is written "+
					"$name)", name)
			}
			*fields[pair[1]] = pair[2]
		}
	}
	entry.value = strings.TrimRight(entry.value, " \t")
	if s[section] == nil {
		s[section] = map[string]setting{}
	}
	if _, repeated := s[section][name]; !repeated { // the first of two wins
		s[section][name] = entry
	}
	return nil
}
