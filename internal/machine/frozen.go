package machine

import (
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// freeze is what keeps even root from changing a file. The zero freeze is none.
type freeze struct {
	// state completes the sentence "it is ...".
	state string
	// thaw is the command that lifts it, without the path. A read-only file system has none.
	thaw []string
}

// mountedFile is a file that a container or a bind mount has put in place. No rename can replace it.
const mountedFile = "mounted by itself, as a bind mount is"

// FrozenError is a file or directory that not even root can change as it stands.
type FrozenError struct {
	Path string
	freeze
	callerPath string
}

func (e *FrozenError) Error() string {
	if e.state == mountedFile {
		return e.Path + " is " + e.state + ", so it cannot be replaced in one safe step"
	}
	return e.Path + " is " + e.state + ", so not even root can change it"
}

// Remedy says how to make it changeable. The command is for the caller's shell, and names the caller's path.
func (e *FrozenError) Remedy() *finding.Remedy {
	if e.state == mountedFile {
		return finding.Manual("mount the directory that has the file instead of the file, or run nodetrust on the " +
			"file where it comes from and then mount it again")
	}
	if e.thaw == nil {
		return finding.NeedsPerson.Remedy(finding.Do("find out which file system it is on, so that you can mount " +
			"that read-write").
			By(shell.POSIX.Call("df").Args(e.callerPath)))
	}
	return finding.NeedsDecision.Remedy(finding.Do("if it is meant to be changed, remove that attribute first").
		By(shell.POSIX.Call(e.thaw...).Args(e.callerPath)))
}

// Advice is the Remedy on one line.
func (e *FrozenError) Advice() string { return e.Remedy().String() }

// CheckAlter returns a FrozenError if the owner or mode of what path leads to cannot be changed.
// Like the two checks below, it leaves every other failure for the change itself to report.
func (m *Machine) CheckAlter(path string) error {
	trail, _ := m.Trace(path)
	return m.CheckPlace(trail.Place)
}

// CheckWrite returns a FrozenError if what path leads to cannot be made or replaced.
func (m *Machine) CheckWrite(path string) error {
	trail, _ := m.Trace(path)
	return m.checkEntry(trail)
}

// CheckRemove returns a FrozenError if the name path cannot be removed.
func (m *Machine) CheckRemove(path string) error {
	trail, _ := m.TraceToLink(path)
	return m.checkEntry(trail)
}

// checkEntry looks at the last directory on the way, which is the nearest that exists, and at the file.
func (m *Machine) checkEntry(trail Trail) error {
	if n := len(trail.Searched); n > 0 {
		if err := m.CheckPlace(trail.Searched[n-1]); err != nil {
			return err
		}
	}
	if trail.Info.Kind == File && isMountPoint(m.hostPath(trail.Path)) {
		return mountedFileError(trail.Path)
	}
	return m.CheckPlace(trail.Place)
}

func mountedFileError(path string) error {
	return &FrozenError{Path: path, freeze: freeze{state: mountedFile}}
}

// CheckPlace is CheckAlter for a file that has been looked up already.
func (m *Machine) CheckPlace(step Place) error {
	if step.Info.Kind != File && step.Info.Kind != Directory {
		return nil
	}
	path := m.hostPath(step.Path)
	if found := freezeOf(path); found.state != "" {
		return &FrozenError{Path: step.Path, freeze: found, callerPath: path}
	}
	return nil
}
