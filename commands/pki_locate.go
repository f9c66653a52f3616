package commands

import (
	"errors"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/pki"
)

var pkiActiveFlag = &cli.BoolFlag{
	Name:  "active",
	Usage: "print the path of the one directory in use, and nothing else",
}

func pkiLocateCommand() *cli.Command {
	return &cli.Command{
		Name:  "locate",
		Usage: "List the key directories, and say which one the service uses",
		Description: describe(`Reads the configuration as each service does, and lists every key directory with
its fingerprint and the reason why it is used or not. Exits 1 if an unused directory
contains a different key, if the configuration is invalid, or if there is no directory.
With --active, it exits 0 if exactly one directory is in use, whatever the findings,
1 if none is, and 2 if several are.`,
			example{"Which key does this minion send?", "nodetrust pki locate --role minion"},
			example{
				"Capture the directory in a script",
				"dir=$(nodetrust pki locate --tool puppet --role agent --active)",
			},
			example{"Examine a Windows disk from Linux", "nodetrust pki locate --root /mnt/windows"},
		),
		Flags:  []cli.Flag{pkiToolFlag, pkiRoleFlag, configDirFlag, pkiActiveFlag},
		Action: action(runPKILocate),
	}
}

type pkiLocateResult struct {
	Dirs []pki.Dir `json:"dirs"`
}

func (r pkiLocateResult) print(p *printer) {
	for _, dir := range r.Dirs {
		state := map[bool]string{true: "active", false: "unused"}[dir.Active]
		if !dir.Exists {
			state += ", does not exist"
		}
		p.line("%s %s: %s (%s)", dir.Tool, dir.Role, dir.Path, state)
		rows := [][]string{
			{"  public key", dir.PublicKey}, {"  fingerprint", dir.Fingerprint},
			{"  ca_fingerprint", dir.CAFingerprint}, {"  why", dir.Reason},
		}
		if dir.Active {
			rows = slices.Insert(rows, 0, []string{"  id", dir.ID}, []string{"  user", dir.User})
		}
		p.table(slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" }))
	}
}

func runPKILocate(c *call) (outcome, error) {
	survey, err := pki.Search(c.m, c.pkiScope())
	o := outcome{result: pkiLocateResult{survey.Dirs}, findings: survey.Findings, valueOnly: c.has(pkiActiveFlag)}
	if err != nil || !o.valueOnly {
		return o, err
	}
	active := survey.ActivePaths()
	switch {
	case len(active) > 1:
		return outcome{}, c.usageError("%s are all in use; choose one with --tool and --role", text.Join(active))
	case survey.Partial:
		o.answer = undecided
		return o, errors.New("the configuration could not be read")
	case len(active) == 1:
		o.value = active[0]
	}
	o.answer = answerOf(len(active) == 1)
	return o, nil
}
