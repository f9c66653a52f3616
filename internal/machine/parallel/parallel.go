// Package parallel runs goroutines, and spreads work on many small files over the processors.
package parallel

import (
	"runtime"
	"sync/atomic"
)

// batch is how many items a goroutine takes at a time. Fewer cost more to hand over than they save.
const batch = 128

// Each calls visit concurrently, once for every index below n, and returns when all are done.
func Each(n int, visit func(index int)) {
	var taken atomic.Int64
	work := func() {
		for start := int(taken.Add(batch)) - batch; start < n; start = int(taken.Add(batch)) - batch {
			for i := start; i < min(start+batch, n); i++ {
				visit(i)
			}
		}
	}
	var others Group
	for range min(runtime.GOMAXPROCS(0)-1, n/batch) {
		others.Go(work)
	}
	work()
	others.Wait()
}
