package machine

import "errors"

// WriteOutput is WriteFile for a file that is written under no lock, and of which the last writer may win.
//
// Where the system allows it, the new file has no name until it is whole, so a run that is killed leaves nothing.
// Elsewhere the next run sweeps up after it. That run cannot tell a killed writer from one that is still at work,
// so a writer whose temporary file has gone starts again.
func (m *Machine) WriteOutput(path string, content Content) (err error) {
	const mostAttempts = 100 // each of the other writers sweeps only once
	content.startsUnnamed = true
	for range mostAttempts {
		switch err = m.WriteFile(path, content); {
		case errors.Is(err, errNoUnnamedFiles):
			content.startsUnnamed = false
		case !IsAbsent(err):
			return err
		}
	}
	return err
}

var errNoUnnamedFiles = errors.New("the system does not make a file without a name")
