package parallel

import (
	"slices"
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
