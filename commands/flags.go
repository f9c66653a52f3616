package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// Flags of every command.
var (
	jsonFlag  = &cli.BoolFlag{Name: "json", Usage: "print one JSON object, also on failure"}
	quietFlag = &cli.BoolFlag{Name: "quiet", Aliases: []string{"q"}, Usage: "print nothing on standard output"}
	outFlag   = &cli.StringFlag{Name: "out", Usage: "write the output to `FILE`, as UTF-8"}
	rootFlag  = &cli.StringFlag{Name: "root", Usage: "examine the machine whose disk is mounted at `DIR`"}
	osFlag    = oneOf(&cli.StringFlag{
		Name:  "os",
		Usage: "the `SYSTEM` on that disk, if it is not recognised",
	}, machine.Systems...)
	failOnFlag = oneOf(&cli.StringFlag{
		Name: "fail-on", Value: string(finding.Error),
		Usage: "exit 1 for a finding of this `SEVERITY` or worse",
	}, finding.Error, finding.Warning)

	commonFlags = []cli.Flag{jsonFlag, quietFlag, outFlag, rootFlag, osFlag, failOnFlag, cli.HelpFlag}
)

// Flags that several groups share.
var (
	checkFlag = &cli.BoolFlag{
		Name:  "check",
		Usage: "show what would change, and change nothing; exit 0 if there is nothing to do, otherwise 1",
	}
	forceFlag     = &cli.BoolFlag{Name: "force", Usage: "go ahead with a change that would be refused as unsafe"}
	configDirFlag = &cli.StringFlag{
		Name:  "config-dir",
		Usage: "read the service's configuration from `DIR`, and look only at that service",
	}
	saltVersionFlag = &cli.StringFlag{
		Name: "salt-version", DefaultText: "the installed one, else the newest known",
		Usage: "the master's Salt `VERSION`",
	}
	passphraseFlag = &cli.StringFlag{
		Name: "passphrase-file", DefaultText: "a prompt",
		Usage: "the `FILE` that contains the passphrase of an encrypted key",
	}
)
