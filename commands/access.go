package commands

import "github.com/nodetrust/nodetrust/identity/access"

func accessCommands() []*command {
	return []*command{accessTargetsCommand(), accessCheckCommand(), accessExportCommand(), accessLintCommand()}
}

var (
	// A type is not one of a list of choices, because Salt takes an unknown one to match nobody, and that decides access.
	accessTypeFlag = flag{
		name: "type", value: "TYPE", fallback: "glob",
		usage: "glob, list, pcre, grain, grain_pcre, pillar, pillar_pcre, pillar_exact, ipcidr, compound or nodegroup",
	}
	accessDelimiterFlag = flag{name: "delimiter", value: "TEXT", fallback: ":", usage: "what parts the steps of a grain or pillar target"}
)

func accessOptions(c *call) access.Options {
	return access.Options{ConfigDir: c.text(configDirFlag), SaltVersion: c.text(saltVersionFlag)}
}

func accessTarget(c *call, words ...string) access.Target {
	return access.Target{Words: words, Type: access.TargetType(c.text(accessTypeFlag)), Delimiter: c.text(accessDelimiterFlag)}
}
