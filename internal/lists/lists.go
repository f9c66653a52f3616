// Package lists has the few operations on a slice that the package slices lacks.
package lists

import "slices"

// Map returns what f makes of each item. It is nil if there are none.
func Map[From, To any](items []From, f func(From) To) []To {
	mapped := slices.Grow([]To(nil), len(items))
	for _, item := range items {
		mapped = append(mapped, f(item))
	}
	return mapped
}

// Convert returns the same texts under another type.
func Convert[To, From ~string](texts []From) []To {
	return Map(texts, func(text From) To { return To(text) })
}

// Find returns the first item that fits, or else the zero value and false.
func Find[T any](items []T, fits func(T) bool) (item T, found bool) {
	if i := slices.IndexFunc(items, fits); i >= 0 {
		return items[i], true
	}
	return item, false
}
