package command

import (
	"strings"

	"github.com/nodetrust/nodetrust/pki/ownership/internal/chmod"
)

// setterOptions are the options of chown, chgrp and chmod that bear on which files change.
type setterOptions struct {
	recursive, throughLinks, onLinks bool
	// hasUnknown marks --from, --reference and anything unknown.
	hasUnknown bool
}

func (o *setterOptions) add(option string) {
	letters, isLong := map[string]string{
		"--recursive": "R", "--no-dereference": "h", "--dereference": "", "--changes": "", "--verbose": "",
		"--silent": "", "--quiet": "", "--preserve-root": "", "--no-preserve-root": "",
	}[option]
	if !isLong {
		letters = option[1:]
	}
	o.recursive = o.recursive || strings.Contains(letters, "R")
	o.throughLinks = o.throughLinks || strings.ContainsAny(letters, "HL")
	o.onLinks = o.onLinks || strings.Contains(letters, "h")
	o.hasUnknown = o.hasUnknown || strings.Trim(letters, "RHLPhcfv") != ""
}

// splitOptions takes options from anywhere among the arguments, as GNU's tools do.
func splitOptions(name string, args []word) (options setterOptions, operands []word) {
	for i, arg := range args {
		_, notMode := chmod.Parse(arg.text)
		switch {
		case arg.text == "--":
			return options, append(operands, args[i+1:]...)
		case len(arg.text) < 2 || arg.text[0] != '-' || name == "chmod" && notMode == nil && arg.text[1] != '-':
			operands = append(operands, arg)
		default:
			options.add(arg.text)
		}
	}
	return options, operands
}

func (s *scope) readSetter(name string, args []word) {
	options, operands := splitOptions(name, args)
	if options.hasUnknown {
		s.markUnknown("it has an option, such as --from or --reference, whose effect nodetrust does not work out",
			name, true)
		return
	}
	if len(operands) < 2 {
		return
	}
	settings := settingsOf(name, operands[0])
	if len(settings) == 0 {
		s.markUnknown("the owner, group or mode that it sets is not known until it runs", name, true)
		return
	}
	for _, operand := range operands[1:] {
		target, ok := s.target(operand, name)
		if !ok {
			continue
		}
		// With -R, chown changes a link that it is given, and not what that leads to. chmod always follows one.
		onLink := name != "chmod" && (options.onLinks || options.recursive && !options.throughLinks)
		// find does not go down a link that it starts at, though the program that it hands the link to follows it.
		target.StopsAtLink = operand.found != nil && !target.Follows && !options.recursive
		target.Follows = !onLink || target.Follows
		target.Recursive = target.Recursive || options.recursive
		if target.Filter != nil && options.recursive {
			target.Filter = new(*target.Filter) // Other commands may have the same one.
			target.Filter.descendants = true
		}
		for _, effect := range settings {
			effect.Target = target
			s.Effects = append(s.Effects, effect)
		}
	}
}

func (s *scope) target(operand word, program string) (Target, bool) {
	if operand.found != nil {
		return *operand.found, true
	}
	path := s.absolute(operand.text)
	switch {
	case operand.unknown:
		s.markUnknown("a path that it changes is not known until it runs", program, true)
	case path == "":
		s.markUnknown("it changes a relative path, and has no cwd", program, true)
	default:
		intoLink := strings.HasSuffix(operand.text, "/") || strings.HasSuffix("/"+operand.text, "/.")
		return Target{Path: path, IsGlob: operand.isGlob, Follows: intoLink}, true
	}
	return Target{}, false
}

func settingsOf(name string, spec word) []Effect {
	if !spec.isPlain() {
		return nil
	}
	switch name {
	case "chgrp":
		return []Effect{{Attribute: Group, Value: spec.text}}
	case "chmod":
		if _, err := chmod.Parse(spec.text); err != nil {
			return nil
		}
		return []Effect{{Attribute: Mode, Value: spec.text}}
	}
	user, group, hasGroup := strings.Cut(spec.text, ":")
	// The old form, user.group, is told from a name with a dot by its usual shapes.
	if before, after, dotted := strings.Cut(spec.text, "."); !hasGroup && dotted &&
		(before == after || before == "root" || after == "root" || after == "") {
		user, group, hasGroup = before, after, true
	}
	var effects []Effect
	if user != "" {
		effects = append(effects, Effect{Attribute: Owner, Value: user})
	}
	if group != "" {
		effects = append(effects, Effect{Attribute: Group, Value: group})
	} else if hasGroup && user != "" {
		effects = append(effects, Effect{Attribute: Group, Value: user, OfUser: true})
	}
	return effects
}
