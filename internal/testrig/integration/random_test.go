//go:build integration

package integration

import (
	"cmp"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// dice makes the inputs of a comparison with a real tool. RAPID_SEED picks another set.
type dice struct{ *rand.Rand }

func newDice(t *testing.T) dice {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("RAPID_SEED"), "1"), 10, 64)
	machinetest.Must(t, err)
	return dice{rand.New(rand.NewPCG(seed, 0))}
}

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// several returns from one to most things.
func several[Thing any](d dice, most int, next func() Thing) []Thing {
	things := make([]Thing, 1+d.IntN(most))
	for i := range things {
		things[i] = next()
	}
	return things
}
