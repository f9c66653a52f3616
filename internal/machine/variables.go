package machine

import (
	"cmp"
	"maps"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine/windows/hive"
)

// systemDrive is the drive that a mounted Windows disk is taken to be.
const systemDrive = "C:"

// Variables is a Windows environment, by lower-case name.
type Variables map[string]string

// Get returns a variable whose name may be in any case.
func (v Variables) Get(name string) string { return v[strings.ToLower(name)] }

func (v Variables) set(name, value string) {
	if value != "" {
		v[strings.ToLower(name)] = value
	}
}

var usualFolders = Variables{
	"systemdrive":     systemDrive,
	"systemroot":      systemDrive + `\Windows`,
	"windir":          systemDrive + `\Windows`,
	"programdata":     systemDrive + `\ProgramData`,
	"allusersprofile": systemDrive + `\ProgramData`,
	"programfiles":    systemDrive + `\Program Files`,
}

// Expand replaces each %NAME% as Windows does. A mounted disk has its own variables and
// otherwise the usual folders, whatever the caller's are.
func (m *Machine) Expand(s string) string { return m.ExpandWith(nil, s) }

// ExpandWith is Expand for a process that has variables of its own.
func (m *Machine) ExpandWith(own Variables, s string) string {
	machines := m.Getenv
	if m.IsMounted() {
		machines = m.DiskVariable
	}
	return expand(s, func(name string) string { return cmp.Or(own.Get(name), machines(name), usualFolders.Get(name)) })
}

// maxExpanded is the length past which Windows expands nothing.
const maxExpanded = 32767

func expand(s string, variable func(name string) string) string {
	var out strings.Builder
	for rest := s; out.Len() <= maxExpanded; {
		before, opened, _ := strings.Cut(rest, "%")
		name, after, isClosed := strings.Cut(opened, "%")
		if !isClosed {
			return out.String() + rest
		}
		if value := variable(name); value != "" {
			out.WriteString(before + value)
			rest = after
		} else {
			out.WriteString(before + "%" + name)
			rest = opened[len(name):]
		}
	}
	return s
}

// DiskVariable reads the environment that the registry of a mounted Windows disk gives its services.
// Elsewhere it is empty. EnvironmentErr tells whether it could be read.
func (m *Machine) DiskVariable(name string) string {
	if m.hives == nil {
		return ""
	}
	variables, _ := m.hives.variables()
	return variables.Get(name)
}

// EnvironmentErr is the failure to read a mounted disk's variables. What Getenv and Expand give is then a guess.
func (m *Machine) EnvironmentErr() error {
	if m.hives == nil {
		return nil
	}
	_, err := m.hives.variables()
	return err
}

// readVariables builds the environment in the order in which Windows does. It returns what it could read.
func (r *diskRegistry) readVariables() (Variables, error) {
	profiles, profilesErr := r.read(`SOFTWARE\Microsoft\Windows NT\CurrentVersion\ProfileList`)
	folders, foldersErr := r.read(`SOFTWARE\Microsoft\Windows\CurrentVersion`)
	values, valuesErr := r.read(controlKey + `\Session Manager\Environment`)
	v := maps.Clone(usualFolders)
	programData := expand(valueNamed(profiles, "ProgramData").Text, v.Get)
	v.set("ProgramData", programData)
	v.set("ALLUSERSPROFILE", programData)
	v.set("ProgramFiles", expand(valueNamed(folders, "ProgramFilesDir").Text, v.Get))
	v.set("ProgramFiles(x86)", expand(valueNamed(folders, "ProgramFilesDir (x86)").Text, v.Get))
	v.set("COMPUTERNAME", r.m.computerName())
	for _, value := range values {
		if value.Kind == hive.String {
			v.set(value.Name, value.Text)
		}
	}
	for _, value := range values {
		if value.Kind == hive.ExpandString {
			v.set(value.Name, expand(value.Text, v.Get))
		}
	}
	return v, cmp.Or(ignoreAbsent(profilesErr), ignoreAbsent(foldersErr), ignoreAbsent(valuesErr))
}
