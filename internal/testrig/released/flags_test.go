package released

import (
	"cmp"
	"regexp"
	"strings"
	"testing"
)

var (
	// A command in the product's help: "  key compare  Tell whether ...".
	commandInHelp = regexp.MustCompile(`(?m)^ +([a-z]+(?: [a-z]+)?)  +[A-Z]`)
	// A flag in a command's help: "  --out FILE  write ..." or "  --quiet, -q  print ...".
	flagInHelp = regexp.MustCompile(`(?m)^ +(--[a-z-]+)(?: ([^\s,]+))?(?:, (-[a-z])(?: \S+)?)?  +(.*)$`)
	// Choices stand in place of the value's name, or at the end of the explanation.
	choicesAsValue     = regexp.MustCompile(`^[a-z|-]+$`)
	choicesInUsage     = regexp.MustCompile(`: ((?:[a-z-]+, )+[a-z-]+)(?:$| \(|;)`)
	literalDefault     = regexp.MustCompile(`\(default: (\S+)\)`)
	commandLineInUsage = regexp.MustCompile(`(?mi)^Usage:\s+.*$`)
)

func commandNames(t *testing.T) []string {
	var names []string
	for _, match := range commandInHelp.FindAllStringSubmatch(nodetrust(t, "--help").Exits(0).Stdout, -1) {
		names = append(names, match[1])
	}
	return names
}

func TestFlags(t *testing.T) {
	var facts []string
	for _, command := range commandNames(t) {
		call := append(strings.Fields(command), "--help")
		help := nodetrust(t, call...).Exits(0).Stdout
		for _, match := range flagInHelp.FindAllStringSubmatch(help, -1) {
			f := describedFlag{name: match[1], value: match[2], alias: match[3], usage: match[4]}
			f.required = strings.Contains(commandLineInUsage.FindString(help), f.name+" ")
			for _, fact := range f.facts() {
				facts = append(facts, command+" "+f.name+": "+fact)
			}
			call = append(call, f.everySpelling()...)
		}
		// A mistake counts for more than --help, so this shows that the command takes what its help names.
		nodetrust(t, call...).Exits(0)
	}
	keepsPromises(t, "flags.txt", facts)
}

// describedFlag is a flag as the help shows it.
type describedFlag struct {
	name, alias, value, usage string
	required                  bool
}

func (f describedFlag) choices() []string {
	if choicesAsValue.MatchString(f.value) {
		return strings.Split(f.value, "|")
	}
	if match := choicesInUsage.FindStringSubmatch(f.usage); match != nil {
		return strings.Split(match[1], ", ")
	}
	return nil
}

func (f describedFlag) facts() []string {
	facts := []string{"takes a value"}
	if f.value == "" {
		facts = []string{"takes no value"}
	}
	if f.alias != "" {
		facts = append(facts, "is also "+f.alias)
	}
	if !f.required {
		facts = append(facts, "may be left out")
	}
	if strings.Contains(f.usage, "may repeat") {
		facts = append(facts, "may repeat")
	}
	if match := literalDefault.FindStringSubmatch(f.usage); match != nil {
		facts = append(facts, "defaults to "+match[1])
	}
	for _, choice := range f.choices() {
		facts = append(facts, "may be "+choice)
	}
	return facts
}

// everySpelling gives the flag under its alias, and with each of its choices.
func (f describedFlag) everySpelling() []string {
	if f.value == "" {
		return []string{f.name, cmp.Or(f.alias, f.name)}
	}
	var args []string
	for _, choice := range f.choices() {
		args = append(args, f.name, choice)
	}
	if args == nil && f.value == "N" {
		return []string{f.name, "1"}
	}
	if args == nil {
		return []string{f.name, "1s"} // which passes for a duration and for a name
	}
	return args
}
