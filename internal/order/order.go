// Package order sorts without the cost in size of package slices, whose sorts the compiler
// copies for each type of element, at about 15 KB each.
package order

import "sort"

// Sort is slices.SortStableFunc.
func Sort[E any](s []E, compare func(a, b E) int) {
	sort.SliceStable(s, func(i, j int) bool { return compare(s[i], s[j]) < 0 })
}
