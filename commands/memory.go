package commands

import (
	"os"
	"runtime/debug"
	"time"
)

// collectFrom is the use of memory at which garbage is collected at once, and not only when the heap has doubled.
// With the limits on input, that keeps a run within 1 GiB.
const collectFrom = 640 << 20

// ballast is never touched, so it takes no real memory. It makes a small heap look larger to the garbage collector,
// which would otherwise run every 4 MB and take a quarter of the time of a job on many small files.
var ballast []byte

func tuneCollector() {
	if ballast == nil {
		// The ballast would start a collection, so none runs until a short job has had time to end.
		percent := debug.SetGCPercent(-1)
		time.AfterFunc(20*time.Millisecond, func() { debug.SetGCPercent(percent) })
		ballast = make([]byte, 20<<20)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(collectFrom)
	}
}
