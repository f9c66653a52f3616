//go:build !linux

package machine

func isMountPoint(string) bool { return false }
