// Package localsystem runs one command as LocalSystem for an elevated administrator. Each Windows
// account has its own Credential Manager vault, and the Puppet service reads only LocalSystem's.
//
// The administrator's process, the caller, makes a named pipe and starts this same program as a
// service, the helper. The service's arguments name the pipe and the caller, and nothing else. The
// command, its secrets and its output all go through the pipe. Each side checks which process is at
// the other end before it sends anything. The service is marked for deletion as soon as it has
// started, and the helper ends when the caller does, so neither outlives a kill.
package localsystem

import (
	"errors"
	"io"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// HelperWord is the first argument of the helper.
const HelperWord = "__as-system"

// Job is the one command that a helper runs.
type Job struct {
	Args []string
	// Account is the administrator's.
	Account machine.Account
	// Terminal says which of the caller's streams a person is at.
	Terminal Terminal
}

// Terminal says which streams are a terminal, whether the output may be coloured, and how wide it may be.
type Terminal struct {
	In, Out, Err, Colour bool
	Width                int
}

// Caller is what a helper needs from the administrator's process: the things that LocalSystem has its
// own of, or cannot reach, such as a variable, a mapped drive or a prompt.
type Caller struct {
	In       io.Reader
	Out, Err io.Writer
	// ReadInput reads a file that the command names, or standard input for "-".
	ReadInput func(path string, size limit.Size) ([]byte, error)
	// ReadSecret is called only when the secret is about to be used.
	ReadSecret func(Secret) (string, error)
	// WriteOutput replaces the file of --out.
	WriteOutput func(path string, output []byte, isSecret bool) error
	// Credentials lists the administrator's own vault. A helper gets only the entries that may be Conjur's.
	Credentials func() ([]machine.Credential, error)
}

// Secret says which secret is wanted, and names the flags that say where it is.
type Secret struct{ What, FileFlag, EnvFlag string }

// Work runs a job in the helper, and returns its exit code.
type Work func(Job, Caller) int

// ErrNotElevated is the refusal for a caller that may not make a service.
var ErrNotElevated = errors.New("--as-system needs an elevated administrator, so nothing was done; " +
	`start PowerShell with "Run as administrator", or connect over WinRM or SSH as an administrator`)
