package service

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// JobOf returns the process of a service if nodetrust descends from it, or zero.
func JobOf(service string) (int, error) {
	run, err := machine.Running().WindowsServiceRun(service)
	if err != nil || !run.IsRunning {
		return 0, err
	}
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPPROCESS, 0)
	if err != nil {
		return 0, err
	}
	defer func() { _ = windows.CloseHandle(snapshot) }()
	parents := map[int]int{}
	process := windows.ProcessEntry32{Size: uint32(unsafe.Sizeof(windows.ProcessEntry32{}))}
	for err = windows.Process32First(snapshot, &process); err == nil; err = windows.Process32Next(snapshot, &process) {
		parents[int(process.ProcessID)] = int(process.ParentProcessID)
	}
	if !errors.Is(err, windows.ERROR_NO_MORE_FILES) {
		return 0, err
	}
	// Windows reuses ids, so the parents may form a ring. Deleting each on the way ends it.
	for pid := os.Getpid(); pid != 0; {
		if pid == run.PID {
			return pid, nil
		}
		parent := parents[pid]
		delete(parents, pid)
		pid = parent
	}
	return 0, nil
}
