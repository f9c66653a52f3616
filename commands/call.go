package commands

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/windows/localsystem"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// call is one run of a command: its flags, the machine it examines, and the caller's files.
type call struct {
	commandLine
	ctx       context.Context
	streams   streams
	m         *machine.Machine
	usedStdin bool
	outcome   outcome
	// journal records what the command changes. It is nil until the command starts.
	journal *journal.Writer
	// relayedExit is set once a helper service has run the call and delivered its report.
	relayedExit *exitCode
}

// exclusive refuses a call that gives more than one of the flags.
func (c *call) exclusive(flags ...cli.Flag) error {
	var given []string
	for _, f := range flags {
		if c.has(f) {
			given = append(given, "--"+flagName(f))
		}
	}
	if len(given) > 1 {
		return c.usageError("%s cannot be used together", text.Join(given))
	}
	return nil
}

// dryRun reports whether --check was given.
func (c *call) dryRun() bool { return c.has(checkFlag) }

// mode is how the call changes the machine.
func (c *call) mode() plan.Mode {
	return plan.Mode{DryRun: c.dryRun(), Force: c.has(forceFlag), Journal: c.journal}
}

// inputName is how messages name a file that was handed in.
func inputName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// openInput opens a file of the caller's, not of the machine. It may be a pipe, or "-".
func (c *call) openInput(path string) (*os.File, error) {
	if path == "-" {
		if c.usedStdin {
			return nil, c.usageError("standard input can be named only once")
		}
		c.usedStdin = true
		return c.streams.in, nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, finding.Invalidf("%s is a directory, not a file", path)
	}
	return os.Open(path)
}

// readInput reads all of a file that was handed in.
func (c *call) readInput(path string, size limit.Size) ([]byte, error) {
	if administrator := c.streams.administrator; administrator != nil {
		c.usedStdin = c.usedStdin || path == "-"
		return administrator.ReadInput(path, size)
	}
	file, err := c.openInput(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return size.ReadFile(inputName(path), file)
}

// expandFiles expands wildcards on Windows, where no shell does it.
func expandFiles(patterns []string) []string {
	if runtime.GOOS != "windows" {
		return patterns
	}
	var paths []string
	for _, pattern := range patterns {
		// Brackets are ordinary characters in a Windows name.
		matches, _ := filepath.Glob(strings.ReplaceAll(pattern, "[", "[[]"))
		if len(matches) == 0 || !strings.ContainsAny(pattern, "*?") {
			matches = []string{pattern}
		}
		paths = append(paths, matches...)
	}
	return paths
}

// secret reads a secret from the file or the variable that a flag names, or else at a
// hidden prompt. A command without a flag for the variable passes nil.
func (c *call) secret(what string, fileFlag, envFlag cli.Flag) (string, error) {
	if administrator := c.streams.administrator; administrator != nil {
		wanted := localsystem.Secret{What: what, FileFlag: flagName(fileFlag)}
		if envFlag != nil {
			wanted.EnvFlag = flagName(envFlag)
		}
		return administrator.ReadSecret(wanted)
	}
	data, err := c.secretBytes(what, fileFlag, envFlag)
	if err != nil {
		return "", err
	}
	// PowerShell adds a line end to whatever it pipes, and may put a BOM in front.
	secret := strings.Trim(string(text.Decode(data)), "\r\n"+text.BOM)
	switch strings.TrimSpace(secret) {
	case "":
		return "", finding.Invalidf("the %s is empty", what)
	case "System.Security.SecureString", "System.Management.Automation.PSCredential":
		return "", finding.Invalidf("the %s is the name of a PowerShell type, because a SecureString or PSCredential "+
			"was piped without converting it. Pipe [Net.NetworkCredential]::new('', $secure).Password, or use the "+
			"NodeTrust module", what)
	}
	return secret, nil
}

func (c *call) secretBytes(what string, fileFlag, envFlag cli.Flag) ([]byte, error) {
	switch {
	case c.streams.inIsTerminal && !c.has(envFlag) && (!c.has(fileFlag) || c.text(fileFlag) == "-"):
		_, _ = io.WriteString(c.streams.err, text.Escape(fmt.Sprintf("Enter the %s: ", what)))
		defer func() { _, _ = io.WriteString(c.streams.err, "\n") }()
		return term.ReadPassword(int(c.streams.in.Fd()))
	case c.has(fileFlag) || c.has(envFlag):
		return c.readFileOrVariable(fileFlag, envFlag)
	case envFlag != nil:
		return nil, c.usageError("the %s is needed: give --%s or --%s", what, flagName(fileFlag), flagName(envFlag))
	}
	return nil, c.usageError("the %s is needed: give --%s", what, flagName(fileFlag))
}

// readFileOrVariable reads the file or the variable that one of two flags names.
func (c *call) readFileOrVariable(fileFlag, envFlag cli.Flag) ([]byte, error) {
	if !c.has(envFlag) {
		return c.readSecretFile(fileFlag)
	}
	if err := c.exclusive(fileFlag, envFlag); err != nil {
		return nil, err
	}
	name := c.text(envFlag)
	if value, ok := os.LookupEnv(name); ok {
		return []byte(value), nil
	}
	if !regexp.MustCompile(`^[A-Z_][A-Z0-9_]{0,39}$`).MatchString(name) {
		name = "that it names" // what was given may be the secret itself
	}
	return nil, c.usageError("--%s takes the name of a variable, and the variable %s is not set",
		flagName(envFlag), name)
}
