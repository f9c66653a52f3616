package service

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Service describes a daemon well enough to find it, and to work out how it is started.
type Service struct {
	// Name is that of the systemd unit, without ".service", or of the Windows service.
	Name string
	// Account is the one that its packages make for it.
	Account string
	// Arguments returns the daemon's own arguments, if the words of a command line run its program.
	Arguments func(words []string) (arguments []string, isProgram bool)
	// IsDaemon, unless nil, tells the daemon from a job or a single run of the same program.
	IsDaemon func(arguments []string) bool
	// IsInstance, unless nil, tells it from the other instances of its template, where no unit does.
	IsInstance func(Start) bool
	// Place says, in an operator's words, which settings and keys a start leads to. Two daemons are the same if it
	// is the same for both. It is empty if that cannot be told.
	Place func(*machine.Machine, Start) string
	// Only, unless empty, is the place of the one daemon that is meant, whether or not the unit starts that one.
	Only string
}

// State is a service as it runs, or else as it will be started.
type State struct {
	machine.Run
	// Start is that of its process if it runs, and else Next.
	Start
	// Next is how it will be started the next time.
	Next Start
	// Worker is the process that does its work, with the account that the daemon has changed to.
	Worker machine.Process
	// IsUnproven marks a process that any user could have started under the daemon's name. Start is then Next,
	// and Worker's account must not be given anything.
	IsUnproven bool
}

// IsCommand reports whether a process with this command line is the daemon.
func (s Service) IsCommand(words []string) bool {
	arguments, isProgram := s.Arguments(words)
	return isProgram && (s.IsDaemon == nil || s.IsDaemon(arguments))
}

// Running says whether the daemon runs now, enabled or not. Nothing runs on a mounted disk.
func (s Service) Running(m *machine.Machine) (machine.Run, error) {
	if m.Processes == nil {
		return m.WindowsServiceRun(s.Name)
	}
	state, err := s.Read(m)
	if state.IsRunning {
		return state.Run, nil
	}
	// With no process that could be the daemon, it does not matter how it would be started.
	if found, hidden := s.Processes(m); len(found) == 0 || hidden != nil {
		return machine.Run{}, hidden
	}
	return machine.Run{}, err
}

// Read works out how the daemon is started: from its process if it runs, and else from its unit.
// It is for Unix; machine.WindowsService says the same of Windows. With an error, the State holds what is known.
func (s Service) Read(m *machine.Machine) (State, error) {
	unit, err := m.Unit(s.Name)
	if err = cmp.Or(err, s.checkSeesOurFiles(unit)); err != nil {
		return State{}, unknownStartError{s.Name, err}
	}
	next, nextErr := s.startOfUnit(m, unit)
	if !unit.Enabled {
		next = next.orCallers(m)
	}
	state := State{Start: next, Next: next}
	// A caller from whom processes are hidden has only the unit to go by.
	found, _ := s.Processes(m)
	for i := range found {
		if found[i].Unit == s.Name {
			found[i].completeFromUnit(m, next, nextErr)
		}
	}
	running, err := s.choose(m, found, unit, next, nextErr)
	isUnits := running != nil && running.Unit == s.Name
	isElsewhere := s.Only != "" && s.Place(m, next) != s.Only
	switch {
	case err != nil:
	case running == nil && isElsewhere && nextErr == nil:
		state = State{Start: Start{}.orCallers(m)}
	case running == nil:
		err = nextErr
	default:
		state.Worker = running.worker
		state.Run = machine.Run{
			IsRunning: true, Since: running.since, PID: running.pid, IsFrozen: state.Worker.IsFrozen,
		}
		if state.IsUnproven = !running.IsTrusted; state.IsUnproven {
			err = nextErr
			break
		}
		state.Start = running.Start
		// Whoever has started it by hand is taken to do so again.
		if nextErr != nil || !isUnits && (!unit.Enabled || isElsewhere) {
			state.Next = state.Start
		}
	}
	if err != nil {
		return state, unknownStartError{s.Name, err}
	}
	return state, nil
}

// choose returns the daemon that is this service, or nil. One that its unit has not started counts if it reads the
// same settings. So does the only one there is, if no unit is meant to start any.
func (s Service) choose(
	m *machine.Machine, found []Daemon, unit machine.Unit, next Start, nextErr error,
) (*Daemon, error) {
	if i := slices.IndexFunc(found, func(d Daemon) bool { return d.Unit == s.Name }); i >= 0 &&
		(s.Only == "" || s.Place(m, found[i].Start) == s.Only) {
		return &found[i], nil
	}
	wanted := s.Only
	if wanted == "" && nextErr == nil {
		wanted = s.Place(m, next)
	}
	var others []*Daemon
	var places []string
	for i, d := range found {
		if s.IsInstance != nil && !s.IsInstance(d.Start) {
			continue
		}
		place := s.Place(m, d.Start)
		if place == wanted && place != "" {
			return &found[i], nil
		}
		if d.IsTrusted && !slices.Contains(places, place) {
			others, places = append(others, &found[i]), append(places, place)
		}
	}
	switch {
	case len(others) == 0 || unit.Enabled || s.Only != "":
		return nil, nil
	case len(others) > 1:
		return nil, fmt.Errorf("several are running, with %s", text.Join(places))
	}
	return others[0], nil
}

// orCallers returns a Start that has the caller's variables where it has none: a daemon that no unit starts
// is started from a shell like the caller's.
func (s Start) orCallers(m *machine.Machine) Start {
	own := s.variables
	s.lookUp = func(name string) (Variable, error) {
		return cmp.Or(own[name], Variable{Value: m.Getenv(name)}), nil
	}
	return s
}

// Home is the directory that "~" stands for in the daemon's arguments.
func (s Start) Home(m *machine.Machine) (string, error) {
	if home := s.variables["HOME"]; home.Value != "" {
		return home.Value, nil
	}
	account, err := m.User(cmp.Or(s.User, "root"))
	return account.Home, err
}

// Path makes a path that the daemon is given absolute, as Python and Ruby do.
func (s Start) Path(m *machine.Machine, path string) (string, error) {
	if rest, hasTilde := strings.CutPrefix(path, "~"); hasTilde {
		name, below, _ := strings.Cut(rest, "/")
		if name != "" {
			s = Start{User: name}
		}
		home, err := s.Home(m)
		return m.Join(home, below), err
	}
	if s.Dir == "" && !m.IsAbs(path) {
		return "", fmt.Errorf("%s is relative, and the daemon's working directory is not known", path)
	}
	return m.Clean(m.From(s.Dir, path)), nil
}

// UnknownStart returns the error for a service of which it cannot be worked out how it is started.
func UnknownStart(service string, cause error) error { return unknownStartError{service, cause} }

// TwoAccounts returns the error for a daemon whose files cannot be right both for now and for its next start.
func TwoAccounts(service, now, next string) error {
	return unknownStartError{service, fmt.Errorf("it runs as %s, but its next start will be as %s. If that is meant, "+
		"stop it, run nodetrust repair, and start it", now, next)}
}

type unknownStartError struct {
	service string
	cause   error
}

func (e unknownStartError) Error() string {
	return fmt.Sprintf("it is not known with which settings and account %s is started: %v", e.service, e.cause)
}

func (e unknownStartError) Unwrap() error { return e.cause }

// IsExpected reports whether the daemon should be running, since it starts at boot.
func (s Service) IsExpected(m *machine.Machine) (bool, error) {
	if m.IsWindows() && !m.IsMounted() {
		registered, err := m.WindowsService(s.Name)
		return registered.Start == machine.StartsAtBoot, err
	}
	if m.Processes == nil {
		return false, nil
	}
	unit, err := m.Unit(s.Name)
	return unit.Enabled && unit.Setting("Type").Value != "oneshot", err
}

// AddedGroups returns the groups that the daemon has, or else will be given, whatever its account's own are.
func (s State) AddedGroups() []string {
	var groups []string
	if s.IsRunning && !s.IsUnproven && s.Worker.UID != 0 {
		for _, gid := range append([]machine.GID{s.Worker.GID}, s.Worker.Groups...) {
			groups = append(groups, fmt.Sprint(gid))
		}
		return groups
	}
	if s.Next.IsRoot() {
		return nil // A daemon that changes to an account takes that account's groups.
	}
	if s.Next.Group != "" {
		groups = append(groups, s.Next.Group)
	}
	return append(groups, s.Next.Groups...)
}
