package repair

import (
	"context"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// startApart fails, since stopping a Windows service ends every process that it has started.
func startApart(context.Context, *machine.Machine, ...string) error { return errRunsThisJob }

func isAlive(int) bool { return false }
