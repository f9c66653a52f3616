package machine

import (
	"cmp"
	"encoding/binary"
	"strings"
)

// StartType is the Start value of a Windows service.
type StartType string

// The start types of a service that is not a driver.
const (
	StartsAtBoot   StartType = "2"
	StartsOnDemand StartType = "3"
	NeverStarts    StartType = "4"
)

// WindowsService is a service as the registry defines it. That of an unknown name is the zero value.
type WindowsService struct {
	Start StartType
	// Account is whom it runs as. It is empty for LocalSystem.
	Account string
	// Program is the file that runs. Where nssm or Salt's ssm wraps it, it is the one that the wrapper starts,
	// in Directory and with Arguments. All three are expanded.
	Program, Directory, Arguments string
	// Variables are those that it has beyond the machine's.
	Variables Variables
}

// WindowsService reads the service of that name.
func (m *Machine) WindowsService(name string) (WindowsService, error) {
	key := servicesKey + `\` + name
	wrapperKey := key + `\Parameters`
	service := WindowsService{Variables: Variables{}}
	var failure error
	text := func(key, name string) string {
		value, _, err := m.RegistryText(key, name)
		failure = cmp.Or(failure, err)
		return value
	}
	for _, source := range [][2]string{
		{key, "Environment"}, {wrapperKey, "AppEnvironment"}, {wrapperKey, "AppEnvironmentExtra"},
	} {
		lines, err := m.registryStrings(source[0], source[1])
		failure = cmp.Or(failure, err)
		for _, line := range lines[:min(len(lines), maxServiceVariables)] {
			variable, value, _ := strings.Cut(line, "=")
			service.Variables.set(variable, m.ExpandWith(service.Variables, value))
		}
	}
	expanded := func(key, name string) string { return m.ExpandWith(service.Variables, text(key, name)) }
	service.Start = StartType(text(key, "Start"))
	if account := text(key, "ObjectName"); !strings.EqualFold(strings.TrimPrefix(account, `.\`), "LocalSystem") {
		service.Account = account
	}
	service.Program = programIn(cmp.Or(expanded(wrapperKey, "Application"), expanded(key, "ImagePath")))
	service.Directory, service.Arguments = expanded(wrapperKey, "AppDirectory"), expanded(wrapperKey, "AppParameters")
	return service, failure
}

// maxServiceVariables bounds the memory that expanding them takes.
const maxServiceVariables = 4096

// programIn returns the program that a command line starts with, whose path may have spaces and no quotes.
func programIn(commandLine string) string {
	if quoted, isQuoted := strings.CutPrefix(commandLine, `"`); isQuoted {
		program, _, _ := strings.Cut(quoted, `"`)
		return program
	}
	for _, suffix := range []string{".exe", ".EXE"} {
		if before, _, found := strings.Cut(commandLine, suffix+" "); found {
			return before + suffix
		}
	}
	return commandLine
}

// Bits is the word size of a Windows program, which decides its view of the registry.
type Bits int

// The word sizes.
const (
	UnknownBits Bits = 0
	Bits32      Bits = 32
	Bits64      Bits = 64
)

// ProgramBits reads the header of a Windows program.
func (m *Machine) ProgramBits(path string) Bits {
	const headerOffsetAt, magicAt = 0x3c, 24
	file, err := m.Open(path)
	if err != nil {
		return UnknownBits
	}
	defer func() { _ = file.Close() }()
	var offset [4]byte
	var header [magicAt + 2]byte
	// A file that is too short leaves zeros, which are no header.
	_, _ = file.ReadAt(offset[:], headerOffsetAt)
	_, _ = file.ReadAt(header[:], int64(binary.LittleEndian.Uint32(offset[:])))
	if string(header[:4]) != "PE\x00\x00" {
		return UnknownBits
	}
	return map[uint16]Bits{0x10b: Bits32, 0x20b: Bits64}[binary.LittleEndian.Uint16(header[magicAt:])]
}
