package commands

import (
	"os"
	"runtime/debug"
	"sync"
	"time"
)

// collectFrom is the use of memory at which garbage is collected at once, and not only when the heap has doubled.
// With the limits on input, that keeps a run within 1 GiB.
const collectFrom = 640 << 20

// ballast is never touched, so it takes no real memory. It makes a small heap look larger to the garbage collector,
// which would otherwise run every 4 MB and take a quarter of the time of a job on many small files.
var ballast []byte //nolint:unused // it only has to stay reachable

// tuneCollector waits until a job has turned out not to be short, since a short one would only pay for it.
var tuneCollector = sync.OnceFunc(func() {
	time.AfterFunc(10*time.Millisecond, func() {
		ballast = make([]byte, 20<<20)
		if os.Getenv("GOMEMLIMIT") == "" {
			debug.SetMemoryLimit(collectFrom)
		}
	})
})
