package machine

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// A static build cannot load NSS modules, so accounts in LDAP or SSSD are asked of
// the system's own programs. A mounted disk has only its files.

const directoryPatience = 10 * time.Second

func (m *Machine) hasDirectory() bool { return !m.IsMounted() && !m.IsWindows() }

// ask runs a system program, and returns what it printed and its exit code.
func ask(program string, args ...string) ([]byte, int, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		// A Puppet exec may run with no PATH.
		if path, err = exec.LookPath("/usr/bin/" + program); err != nil {
			return nil, 0, exec.ErrNotFound
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), directoryPatience)
	defer cancel()
	command := exec.CommandContext(ctx, path, args...)
	command.WaitDelay = time.Second
	out, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return out, exit.ExitCode(), nil
	}
	if err != nil {
		return nil, 0, fmt.Errorf("%s %s gave no answer: %w", program, strings.Join(args, " "), err)
	}
	return out, 0, nil
}

func (m *Machine) directoryRecord(q query) (record, error) {
	if !m.hasDirectory() || q.key == "" || strings.HasPrefix(q.key, "-") {
		return nil, unknownAccountError(q)
	}
	const notFound = 2
	out, code, err := ask("getent", string(q.table), q.key)
	if errors.Is(err, exec.ErrNotFound) {
		return libcRecord(q)
	}
	records := parseRecords(q.table, out)
	switch {
	case err != nil:
		return nil, err
	case code == notFound:
		return nil, unknownAccountError(q)
	case code != 0 || len(records) == 0:
		return nil, fmt.Errorf("getent %s %s failed with exit %d", q.table, q.key, code)
	}
	return records[0], nil
}

// directoryGroups returns the groups that the system would give the user at login.
func (m *Machine) directoryGroups(user string) ([]GID, error) {
	if !m.hasDirectory() || strings.HasPrefix(user, "-") {
		return nil, nil
	}
	out, code, err := ask("getent", "initgroups", user)
	numbers := strings.TrimPrefix(string(out), user)
	if err != nil && !errors.Is(err, exec.ErrNotFound) {
		return nil, err
	}
	if err != nil || code != 0 {
		// Only glibc's getent knows initgroups.
		if out, _, err = ask("id", "-G", user); err != nil && !errors.Is(err, exec.ErrNotFound) {
			return nil, err
		}
		numbers = string(out)
	}
	var gids []GID
	for field := range strings.FieldsSeq(numbers) {
		if n, err := strconv.ParseUint(field, 10, 32); err == nil {
			gids = append(gids, GID(n))
		}
	}
	return gids, nil
}
