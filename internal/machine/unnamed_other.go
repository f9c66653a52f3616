//go:build unix && !linux

package machine

import "os"

func (dirHandle) createUnnamed() (*os.File, error) { return nil, errNoUnnamedFiles }

func (dirHandle) giveName(*os.File, string) error { return errNoUnnamedFiles }
