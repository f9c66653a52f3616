//go:build !linux

package machine

import "errors"

func (dirHandle) exchange(_, _ string) error { return errors.ErrUnsupported }
