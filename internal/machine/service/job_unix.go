//go:build unix

package service

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
)

// JobOf returns the nearest process of a service among those that nodetrust descends from, or zero.
// Salt and the Puppet agent each run a job in a process of its own, which ends once it has reported.
func JobOf(service string) (int, error) {
	// FreeBSD's service salt_minion is the program salt-minion, and a proxy's unit is salt-proxy@ID.
	program, _, _ := strings.Cut(strings.ReplaceAll(service, "_", "-"), "@")
	for pid := os.Getppid(); pid > 1; {
		parent, words, err := describeProcess(pid)
		if err != nil {
			return 0, err
		}
		// The program is the first word, or the second behind an interpreter.
		isProgram := func(word string) bool { return path.Base(word) == program }
		if slices.ContainsFunc(words[:min(2, len(words))], isProgram) {
			return pid, nil
		}
		pid = parent
	}
	return 0, nil
}

// describeProcess returns a process's parent, and the words of its command line.
func describeProcess(pid int) (parent int, words []string, err error) {
	id := strconv.Itoa(pid)
	if stat, err := os.ReadFile("/proc/" + id + "/stat"); err == nil {
		var state string
		if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent); err != nil {
			return 0, nil, err
		}
		commandLine, err := os.ReadFile("/proc/" + id + "/cmdline")
		return parent, strings.Fields(strings.ReplaceAll(string(commandLine), "\x00", " ")), err
	}
	line, err := exec.Command("ps", "-o", "ppid=", "-o", "args=", "-p", id).Output() // macOS and FreeBSD have no /proc
	if err == nil {
		_, err = fmt.Sscan(string(line), &parent)
	}
	if err != nil {
		return 0, nil, err
	}
	return parent, strings.Fields(string(line))[1:], nil
}
