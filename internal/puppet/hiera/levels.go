package hiera

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Level is a pair with the hiera.yaml that names it.
type Level struct {
	Pair
	Config string
}

// EyamlLevels reads the global hiera.yaml and that of each environment. It leaves out a key whose path is not
// absolute, and adds to findings what it could not tell.
func EyamlLevels(m *machine.Machine, c *puppetconf.Config, findings *finding.List) []Level {
	var levels []Level
	for _, config := range configFiles(m, c, findings) {
		var pairs []Pair
		data, err := m.ReadFile(config, limit.Settings)
		if err == nil {
			pairs, err = parse(config, data)
		}
		if err != nil && !machine.IsAbsent(err) {
			findings.CouldNotCheck(config, err)
		}
		ifAbsolute := func(key Key) Key {
			if key.Written == "" || m.IsAbs(key.Pattern) {
				return key
			}
			if c.HasServer {
				findings.CouldNotCheck(config, fmt.Errorf("%s names the key %s, whose location depends on a variable "+
					"or on the server's working directory", config, key.Written))
			}
			return Key{}
		}
		for _, pair := range pairs {
			levels = append(levels, Level{Pair{ifAbsolute(pair.Private), ifAbsolute(pair.Public)}, config})
		}
	}
	return levels
}

func configFiles(m *machine.Machine, c *puppetconf.Config, findings *finding.List) []string {
	separator := ":"
	if m.IsWindows() {
		separator = ";"
	}
	configs := []string{c.Get("hiera_config")}
	environments := cmp.Or(c.Get("environmentpath"), m.Join(c.Get("codedir"), "environments"))
	for dir := range strings.SplitSeq(environments, separator) {
		pattern := m.Join(dir, "*", "hiera.yaml")
		matches, err := m.Glob(pattern)
		if err != nil {
			findings.CouldNotCheck(pattern, err)
		}
		configs = append(configs, matches...)
	}
	return configs
}

// Files are the paths of a pair. Either may be empty.
type Files struct{ Private, Public string }

// Files returns the paths that a pair stands for. With variables, those are the private keys on the disk, each with
// the public key that the same values lead to.
func (p Pair) Files(m *machine.Machine) ([]Files, error) {
	if !p.Private.Varies() {
		if p.Public.Varies() {
			return []Files{{Private: p.Private.Written}}, nil
		}
		return []Files{{p.Private.Written, p.Public.Written}}, nil
	}
	matches, err := m.Glob(p.Private.Pattern)
	var found []Files
	for _, private := range matches {
		values := valuesIn(p.Private.Written, private)
		public := fillIn(p.Public.Written, func(variable string) string { return values[variable] })
		// A wildcard also matches files that no value of the variable ever leads to.
		if p.Public.Varies() && m.MayExist(public) {
			found = append(found, Files{private, public})
		}
	}
	return found, err
}

// valuesIn returns what each variable of a written path stands for in an actual one.
func valuesIn(written, path string) map[string]string {
	const mark = "\x00"
	var variables []string
	marked := fillIn(written, func(variable string) string {
		variables = append(variables, variable)
		return mark
	})
	values := map[string]string{}
	pattern, err := regexp.Compile("^" + strings.ReplaceAll(regexp.QuoteMeta(marked), mark, "([^/]*)") + "$")
	if err != nil {
		return values
	}
	match := pattern.FindStringSubmatch(strings.ReplaceAll(path, `\`, "/"))
	for i, variable := range variables {
		if i+1 < len(match) {
			values[variable] = match[i+1]
		}
	}
	return values
}

var interpolation = regexp.MustCompile(`%\{[^}]*\}`)

// fillIn replaces each %{variable} of a path.
func fillIn(path string, value func(variable string) string) string {
	return interpolation.ReplaceAllStringFunc(path, func(match string) string {
		return value(strings.TrimPrefix(match[2:len(match)-1], "::"))
	})
}
