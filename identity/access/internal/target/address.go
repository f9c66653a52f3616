package target

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/salt/python"
)

// addressTest returns the test for an address or a network, and the grain that it reads.
func addressTest(pattern string) (test dataTest, grain string, ok bool) {
	if address, err := netip.ParseAddr(pattern); err == nil {
		grain = grainOf(address)
		hasAddress := func(value python.Value) (bool, error) { return holds(value, address.String(), grain) }
		return onGrain(grain, hasAddress), grain, true
	}
	network, ok := parseNetwork(pattern)
	grain = grainOf(network.Addr())
	return onGrain(grain, func(value python.Value) (bool, error) { return isInside(value, network, grain) }), grain, ok
}

func grainOf(address netip.Addr) string {
	if address.Is4() {
		return "ipv4"
	}
	return "ipv6"
}

func onGrain(name string, test dataTest) dataTest {
	return func(grains python.Value) (bool, error) {
		if value, ok := grains.Lookup(python.NewStr(name)); ok {
			return test(value)
		}
		return false, nil
	}
}

// holds is Python's "in": an address is compared as text, and so may be part of a grain that is a string.
func holds(value python.Value, address, grain string) (bool, error) {
	switch value.Kind {
	case python.Str:
		return strings.Contains(value.Text, address), nil
	case python.List:
		return slices.ContainsFunc(value.Items, python.NewStr(address).Equal), nil
	case python.Dict:
		return slices.ContainsFunc(value.Keys, python.NewStr(address).Equal), nil
	}
	return false, malformed("its %s grain is not a list", grain)
}

func isInside(value python.Value, network netip.Prefix, grain string) (bool, error) {
	for _, member := range value.Members() {
		address, err := netip.ParseAddr(member.Text)
		if err != nil {
			return false, malformed("its %s grain contains something that is not an address", grain)
		}
		if network.Contains(address.WithZone("")) {
			return true, nil
		}
	}
	return false, nil
}

// parseNetwork is Python's ip_network: it takes a length, a mask or an inverted mask, and no host bits.
func parseNetwork(pattern string) (netip.Prefix, bool) {
	host, mask, _ := strings.Cut(pattern, "/")
	address, err := netip.ParseAddr(host)
	if err != nil {
		return netip.Prefix{}, false
	}
	length := -1
	if n, err := strconv.ParseUint(mask, 10, 8); err == nil {
		length = int(n)
	} else if dotted, err := netip.ParseAddr(mask); err == nil && dotted.Is4() && address.Is4() {
		length = maskLength(binary.BigEndian.Uint32(dotted.AsSlice()))
	}
	network := netip.PrefixFrom(address, length)
	return network, network.IsValid() && network == network.Masked()
}

func maskLength(mask uint32) int {
	for _, candidate := range []uint32{mask, ^mask} {
		if ones := bits.OnesCount32(candidate); ones == bits.LeadingZeros32(^candidate) {
			return ones
		}
	}
	return -1
}
