package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity/access"
)

func accessCommands() []*cli.Command {
	return []*cli.Command{accessTargetsCommand(), accessCheckCommand(), accessExportCommand(), accessLintCommand()}
}

var (
	// A type is not one of a list of choices, because Salt takes an unknown one to match nobody,
	// and that decides access.
	accessTypeFlag = &cli.StringFlag{
		Name: "type", Value: "glob",
		Usage: "the target's `TYPE`: glob, list, pcre, grain, grain_pcre, pillar, pillar_pcre, pillar_exact, " +
			"ipcidr, compound or nodegroup",
	}
	accessDelimiterFlag = &cli.StringFlag{
		Name: "delimiter", Value: ":",
		Usage: "the `TEXT` that separates the levels of a grain or pillar target",
	}
)

func accessOptions(c *call) access.Options {
	return access.Options{ConfigDir: c.text(configDirFlag), SaltVersion: c.text(saltVersionFlag)}
}

func accessTarget(c *call, words ...string) access.Target {
	return access.Target{
		Words: words, Type: access.TargetType(c.text(accessTypeFlag)), Delimiter: c.text(accessDelimiterFlag),
	}
}
