//go:build !linux

package machine

func attributesAt(string) []Attribute { return nil }
