// Package parallel runs goroutines, and spreads work on many small files over the processors.
package parallel

import (
	"runtime"
	"sync/atomic"
)

// batch is how many items a goroutine takes at a time. Fewer cost more to hand over than they save.
const batch = 128

// Each calls visit concurrently, once for every index below n, and returns when all are done.
func Each(n int, visit func(index int)) { spread(n, runtime.GOMAXPROCS(0), batch, visit) }

// EachFlush is Each for work that mostly waits for the disk, which can serve many flushes with one of its own.
func EachFlush(n int, visit func(index int)) { spread(n, 32, 1, visit) }

func spread(n, goroutines, batch int, visit func(index int)) {
	var taken atomic.Int64
	work := func() {
		next := func() int { return int(taken.Add(int64(batch))) - batch }
		for start := next(); start < n; start = next() {
			for i := start; i < min(start+batch, n); i++ {
				visit(i)
			}
		}
	}
	var others Group
	for range min(goroutines-1, n/batch) {
		others.Go(work)
	}
	work()
	others.Wait()
}
