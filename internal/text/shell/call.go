package shell

import (
	"runtime"
	"slices"
	"strings"
)

// Local is the shell of whoever runs nodetrust.
func Local() Shell {
	if runtime.GOOS == "windows" {
		return PowerShell
	}
	return POSIX
}

// Call builds a command, in such a way that no value can be taken for a flag.
// Each method returns a new Call, so a part that several commands share can be kept and used again.
type Call struct {
	shell Shell
	// The command is words, then last, then "--" and dashed if there are any.
	words, last, dashed []string
}

// Call starts a command with words that the program itself chose, such as its name and subcommand.
func (s Shell) Call(words ...string) Call { return Call{shell: s, words: words} }

// Flag adds --name with its value. It adds nothing if the value is empty.
func (c Call) Flag(name, value string) Call { return c.Flags(name, []string{value}) }

// Flags is Flag for each of the values.
func (c Call) Flags(name string, values []string) Call {
	c.words = slices.Clone(c.words)
	for _, value := range values {
		c.words = append(c.words, flagWords(name, value)...)
	}
	return c
}

// LastFlag is Flag for one that is to stand after all the others.
func (c Call) LastFlag(name, value string) Call {
	c.last = slices.Concat(c.last, flagWords(name, value))
	return c
}

func flagWords(name, value string) []string {
	switch {
	case value == "":
		return nil
	case strings.HasPrefix(value, "-"):
		return []string{"--" + name + "=" + value}
	}
	return []string{"--" + name, value}
}

// Switch adds --name, which takes no value, if on is true.
func (c Call) Switch(name string, on bool) Call {
	if on {
		c.words = slices.Concat(c.words, []string{"--" + name})
	}
	return c
}

// Args adds arguments. From the first that starts with a dash, they go after a "--".
func (c Call) Args(values ...string) Call {
	for _, value := range values {
		if strings.HasPrefix(value, "-") || len(c.dashed) > 0 {
			c.dashed = slices.Concat(c.dashed, []string{value})
		} else {
			c.words = slices.Concat(c.words, []string{value})
		}
	}
	return c
}

// Argv is the program and its arguments.
func (c Call) Argv() []string {
	if len(c.dashed) == 0 {
		return slices.Concat(c.words, c.last)
	}
	return slices.Concat(c.words, c.last, []string{"--"}, c.dashed)
}

// String is the command, quoted so that it can be pasted.
func (c Call) String() string { return c.shell.Command(c.Argv()...) }
