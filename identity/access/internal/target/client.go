package target

import (
	"strings"

	"github.com/nodetrust/nodetrust/internal/salt/python"
)

// asSent returns a target as the salt command sends it to the master. That command splits a list,
// and replaces each nodegroup by its words, which it joins and the master splits again.
func (c *compiler) asSent(spec Spec) (Spec, error) {
	typed := strings.Join(spec.Words, " ")
	words := spec.Words
	var err error
	switch {
	case spec.Type == List && len(words) == 1 && strings.Contains(typed, ","):
		spec.Words = strings.Split(strings.ReplaceAll(typed, " ", ""), ",")
		return spec, nil
	case spec.Type == List && len(words) == 1:
		spec.Words = python.Fields(typed)
		return spec, nil
	case spec.Type == Nodegroup:
		if words, err = c.knownNodegroup(typed); err != nil {
			return spec, err
		}
	case spec.Type != Compound:
		return spec, nil
	case len(words) == 1:
		words = python.Fields(typed)
	case len(python.Fields(typed)) > len(words):
		c.notePitfall("a word contains a space. The master treats the space as part of the word, but the salt " +
			"command would split the word there")
		return spec, nil
	}
	words, err = c.paste(words, c.knownNodegroup)
	spec.Type, spec.Words = Compound, []string{strings.Join(words, " ")}
	return spec, err
}

func (c *compiler) knownNodegroup(name string) ([]string, error) {
	if _, isKnown := c.nodegroups.Lookup(python.NewStr(name)); !isKnown {
		return nil, malformed("there is no nodegroup %s", name)
	}
	return c.nodegroup(name, nil)
}
