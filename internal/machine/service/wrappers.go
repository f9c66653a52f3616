package service

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

var (
	// plainWrappers run a command with the account, the variables and the directory that they were given.
	plainWrappers = []string{
		"nice", "ionice", "chrt", "taskset", "numactl", "choom", "prlimit", "nohup", "setsid", "stdbuf", "timeout",
		"time", "flock", "eatmydata", "nocache", "tini", "dumb-init", "catatonit", "systemd-cat", "systemd-inhibit",
		"aa-exec", "runcon", "authbind", "cgexec", "setarch",
	}
	// accountWrappers run it as another account.
	accountWrappers = []string{"runuser", "su", "sudo", "setpriv"}
	shells          = []string{"sh", "bash", "dash", "ash", "ksh"}
)

// errNotTheDaemon is in the chain of the error for a program that shows no sign of starting the daemon.
var errNotTheDaemon = errors.New("nodetrust cannot tell what that starts")

// follower follows a command through its wrappers to the daemon.
type follower struct {
	m       *machine.Machine
	service Service
	// steps bounds scripts that run or read each other.
	steps int
}

func (f *follower) step() error {
	const most = 100
	if f.steps++; f.steps > most {
		return errors.New("its wrappers and scripts are too many to follow")
	}
	return nil
}

func (f *follower) follow(start Start, words []string) (Start, error) {
	if len(words) == 0 {
		return start, errors.New("a wrapper is given no command")
	}
	if arguments, isDaemon := f.service.Arguments(words); isDaemon {
		start.Arguments = arguments
		return start, nil
	}
	if err := f.step(); err != nil {
		return start, err
	}
	switch name := path.Base(words[0]); {
	case name == "env":
		return f.followEnv(start.withOwnVariables(), words[1:])
	case slices.Contains(shells, name):
		return f.followShell(start, words[1:])
	case slices.Contains(accountWrappers, name):
		return f.followAccount(start.withOwnVariables(), name, words[1:])
	case slices.Contains(plainWrappers, name):
		// Where its own options end shows by what comes next, so they need not be known.
		for i := 1; i < len(words); i++ {
			if f.isKnownProgram(start, words[i:]) {
				return f.follow(start, words[i:])
			}
		}
	case f.isScript(start, words[0]):
		return f.followShell(start, words)
	}
	return start, fmt.Errorf("it runs %s, and %w", words[0], errNotTheDaemon)
}

func (f *follower) isKnownProgram(start Start, words []string) bool {
	name := path.Base(words[0])
	// The name of a lock file, or the tag of a log, may be the daemon's too.
	_, isDaemon := f.service.Arguments(words)
	if isDaemon && len(words) > 1 && !strings.HasPrefix(words[1], "-") {
		_, isNext := f.service.Arguments(words[1:])
		isDaemon = !isNext
	}
	return isDaemon || name == "env" || slices.Contains(slices.Concat(plainWrappers, accountWrappers, shells), name) ||
		f.isScript(start, words[0])
}

// isScript reports whether program is a file for a shell.
func (f *follower) isScript(start Start, program string) bool {
	if !strings.Contains(program, "/") {
		return false
	}
	data, _ := f.m.ReadFile(f.m.From(start.Dir, program), limit.Key) // what is larger is no wrapper
	first, _, _ := strings.Cut(string(data), "\n")
	interpreter, hasMark := strings.CutPrefix(first, "#!")
	return hasMark && slices.ContainsFunc(strings.Fields(interpreter), func(word string) bool {
		return slices.Contains(shells, path.Base(word))
	})
}

// cutOption takes the option at the start of words if it has one of the names, the short one first.
func cutOption(words []string, short, long string) (value string, rest []string, found bool) {
	if (words[0] == short || words[0] == long) && len(words) > 1 {
		return words[1], words[2:], true
	}
	if value, found = strings.CutPrefix(words[0], long+"="); !found && short != "" {
		value, found = strings.CutPrefix(words[0], short)
	}
	if !found {
		return "", words, false
	}
	return value, words[1:], true
}

func (f *follower) followEnv(start Start, words []string) (Start, error) {
	for len(words) > 0 && strings.HasPrefix(words[0], "-") {
		if name, rest, found := cutOption(words, "-u", "--unset"); found {
			delete(start.variables, name)
			words = rest
		} else if dir, rest, found := cutOption(words, "-C", "--chdir"); found {
			start.Dir, words = f.m.From(start.Dir, dir), rest
		} else if slices.Contains([]string{"--", "-", "-i", "--ignore-environment"}, words[0]) {
			if words[0] != "--" {
				clear(start.variables)
			}
			words = words[1:]
		} else {
			return start, fmt.Errorf("nodetrust does not know the option %s of env", words[0])
		}
	}
	return f.follow(start, start.takeAssignments(words))
}

// takeAssignments sets the variables that words start with, and returns the rest.
func (s Start) takeAssignments(words []string) []string {
	for ; len(words) > 0 && strings.Contains(words[0], "="); words = words[1:] {
		name, value, _ := strings.Cut(words[0], "=")
		s.variables[name] = Variable{value, s.SourceOf(words[0])}
	}
	return words
}

// harmlessOptions are those of the accountWrappers that change nothing which nodetrust reads.
var harmlessOptions = []string{"--", "-n", "-H", "-m", "-p", "--init-groups", "--clear-groups", "--no-new-privs"}

// followAccount follows the usual forms of the accountWrappers. With any other option, such as one for a login
// shell, the variables and the directory are not known.
func (f *follower) followAccount(start Start, wrapper string, words []string) (Start, error) {
	var user, script string
	start.Group, start.Groups = "", nil
	options := []struct {
		short, long string
		value       *string
	}{
		{"-u", "--user", &user}, {"", "--reuid", &user}, {"-g", "--group", &start.Group}, {"", "--regid", &start.Group},
		{"-c", "--command", &script}, {"-s", "--shell", new(string)},
	}
	takesName := wrapper == "su" || wrapper == "runuser"
words:
	for len(words) > 0 {
		for _, option := range options {
			if value, rest, found := cutOption(words, option.short, option.long); found {
				*option.value, words = value, rest
				continue words
			}
		}
		switch {
		case slices.Contains(harmlessOptions, words[0]):
		case strings.HasPrefix(words[0], "-"):
			return start, fmt.Errorf("nodetrust does not know the option %s of %s", words[0], wrapper)
		case takesName && user == "":
			user = words[0]
		default:
			break words
		}
		words = words[1:]
	}
	if user != "" || wrapper != "setpriv" {
		start.User = accountName(f.m, cmp.Or(user, "root"))
	}
	if wrapper == "sudo" {
		clear(start.variables)
		words = start.takeAssignments(words)
	}
	if wrapper != "setpriv" {
		account, _ := f.m.User(start.User) // whoever needs the account reports one that is unknown
		start.variables["HOME"] = Variable{account.Home, start.Source}
	}
	if script != "" {
		words = []string{"sh", "-c", script}
	}
	return f.follow(start, words)
}

// accountName returns the name of an account that may be given by number.
func accountName(m *machine.Machine, user string) string {
	if uid, err := strconv.ParseUint(user, 10, 32); err == nil {
		return m.UserName(machine.UID(uid))
	}
	return user
}
