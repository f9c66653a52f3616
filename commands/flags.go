package commands

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// flag describes an option.
type flag struct {
	name, alias string
	// value names what the flag takes, such as FILE. A flag with no value and no choices is a switch.
	value string
	// choices, if any, are the only values allowed.
	choices []string
	// fallback is the value when the flag is absent.
	fallback string
	usage    string
	// repeats keeps every value; otherwise the last one counts.
	repeats, required bool
	// mayBeEmpty allows "", which elsewhere is taken for a variable that was never set.
	mayBeEmpty bool
}

func (f flag) takesValue() bool { return f.value != "" || len(f.choices) > 0 }

func (f flag) takesPath() bool { return f.value == "FILE" || f.value == "DIR" }

// asRequired returns the flag as one that must be given.
func (f flag) asRequired() flag {
	f.required = true
	return f
}

// choices spells a named type's values for a flag.
func choices[S ~string](values ...S) []string {
	spelled := make([]string, len(values))
	for i, value := range values {
		spelled[i] = string(value)
	}
	return spelled
}

// Flags of every command.
var (
	jsonFlag   = flag{name: "json", usage: "print one JSON object, also on failure"}
	quietFlag  = flag{name: "quiet", alias: "q", usage: "print nothing on standard output"}
	outFlag    = flag{name: "out", value: "FILE", usage: "write the output there, as UTF-8"}
	rootFlag   = flag{name: "root", value: "DIR", usage: "examine the machine whose disk is mounted there"}
	osFlag     = flag{name: "os", choices: choices(machine.Systems...), usage: "the system on that disk, if it is not recognised"}
	failOnFlag = flag{name: "fail-on", choices: choices(finding.Error, finding.Warning), fallback: string(finding.Error), usage: "the least severity that gives exit 1"}
	helpFlag   = flag{name: "help", alias: "h", usage: "show this help"}

	commonFlags = []flag{jsonFlag, quietFlag, outFlag, rootFlag, osFlag, failOnFlag, helpFlag}
)

// Flags that several groups share.
var (
	checkFlag       = flag{name: "check", usage: "print the plan and write nothing; exit 0 if there is nothing to do, else 1"}
	forceFlag       = flag{name: "force", usage: "go ahead with a change that would be refused as unsafe"}
	configDirFlag   = flag{name: "config-dir", value: "DIR", usage: "the directory of the service's settings; limits the command to it"}
	saltVersionFlag = flag{name: "salt-version", value: "VERSION", usage: "the master's Salt version (default: the installed one, else the newest known)"}
	passphraseFlag  = flag{name: "passphrase-file", value: "FILE", usage: "the passphrase of an encrypted key (default: a prompt)"}
)

func findFlag(flags []flag, name string) (flag, bool) {
	i := slices.IndexFunc(flags, func(f flag) bool { return f.name == name || f.alias != "" && f.alias == name })
	if i < 0 {
		return flag{}, false
	}
	return flags[i], true
}
