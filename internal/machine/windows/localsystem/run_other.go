//go:build !windows

package localsystem

import "errors"

// Run fails, since only Windows has LocalSystem.
func Run(Job, Caller) (int, error) { return 0, errors.ErrUnsupported }

// Serve fails likewise.
func Serve(string, Work) error { return errors.ErrUnsupported }
