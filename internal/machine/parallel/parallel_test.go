package parallel

import (
	"slices"
	"strings"
	"testing"
)

func TestEachIndexIsVisitedOnce(t *testing.T) {
	for _, n := range []int{0, 1, batch, batch + 1, 10*batch - 1} {
		visits := make([]int, n)
		Each(n, func(i int) { visits[i]++ })
		if !slices.Equal(visits, slices.Repeat([]int{1}, n)) {
			t.Errorf("of %d: %v", n, visits)
		}
	}
}

func TestAPanicInAGoroutineReachesWhoeverWaits(t *testing.T) {
	finished := false
	defer func() {
		got := PanicOf(recover())
		if got.Cause != "deep down" || !strings.Contains(string(got.Stack), "panicDeepDown") || !finished {
			t.Errorf("got %q with the other goroutine finished %v, and the stack:\n%s", got.Cause, finished, got.Stack)
		}
	}()
	var outer Group
	outer.Go(func() {
		var inner Group
		inner.Go(panicDeepDown)
		inner.Wait()
	})
	outer.Go(func() { finished = true })
	outer.Wait()
}

func panicDeepDown() { panic("deep down") }
