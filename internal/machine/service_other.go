//go:build !windows

package machine

func systemServiceRun(string) (Run, error) { return Run{}, nil }
