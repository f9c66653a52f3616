package commands

import (
	"io"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/rotate"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/pki"
)

var (
	rotateIDFlag     = &cli.StringSliceFlag{Name: "id", Usage: "on a master: give the minion with this `ID` a new key"}
	rotateTargetFlag = &cli.StringFlag{
		Name: "target", Usage: "on a master: the same for each minion that this compound `TARGET` matches",
	}
	rotateBatchFlag = &cli.UintFlag{Name: "batch-size", Value: 20, Usage: "restart `N` minions at a time"}
	rotateRoleFlag  = oneOf(&cli.StringFlag{
		Name: "role", Usage: "change the key of this machine's own `ROLE`",
	}, pki.Minion, pki.Master)
	rotateNewIDFlag = &cli.StringFlag{Name: "new-id", Usage: "with --role minion: also change the minion's id to `ID`"}
	rotateStageFlag = oneOf(&cli.StringFlag{
		Name: "stage", Usage: "with --role master: the `STAGE` to carry out",
	}, "prepare", "switch", "finish")
	rotateKeyFileFlag = &cli.StringFlag{
		Name: "key-file", Usage: "with --stage prepare: take the next key from `FILE`, as another master has made it",
	}
	rotateTimeoutFlag = &cli.DurationFlag{
		Name: "timeout", Value: serverTimeoutFlag.Value, Usage: "give the minions this `DURATION` to take up a job",
	}
	rotateWaitFlag = &cli.DurationFlag{
		Name: "wait", Value: 90 * time.Second, Usage: "give the minions this `DURATION` to come back with a new key",
	}
)

func pkiRotateCommand() *cli.Command {
	return &cli.Command{
		Name:  "rotate",
		Usage: "Change a Salt minion's or master's key, with nobody locked out",
		Description: describe(`On a master, --id and --target give minions new keys through Salt, in batches, until one
has a failure. A minion that is off or lacks nodetrust is listed and left alone.
On a minion, such as a clone, --role minion makes a new key, and prints how to accept it.
--role master changes the master's key. The stage prepare makes the next key and tells
the minions. switch restarts the master with it, and the minions follow. finish destroys
the old key; until then, "nodetrust undo" goes back. With no stage, it says where things
stand. switch and finish refuse while a minion is waiting, unless you give --force.
It exits 1 if it refuses, or if a minion that you named did not get its new key.
If it is cut short, run the same command again.`,
			example{"New keys for some minions", "nodetrust pki rotate --id web1 --id web2"},
			example{"On a clone", "nodetrust pki rotate --role minion --new-id web7"},
			example{"Begin to change the master's key", "nodetrust pki rotate --role master --stage prepare"},
		),
		Flags: []cli.Flag{
			rotateIDFlag, rotateTargetFlag, rotateBatchFlag, rotateRoleFlag, rotateNewIDFlag, rotateStageFlag,
			rotateKeyFileFlag, passphraseFlag, rotateTimeoutFlag, rotateWaitFlag, configDirFlag, forceFlag, checkFlag,
		},
		Action: action(runRotate),
	}
}

func runRotate(c *call) (outcome, error) {
	role, stage := pki.Role(c.text(rotateRoleFlag)), c.text(rotateStageFlag)
	if err := c.checkRotateFlags(role, stage); err != nil {
		return outcome{}, err
	}
	options := c.rotateOptions()
	switch {
	case role == pki.Minion:
		return newIdentityOutcome(salt.ReplaceMinionKey(c.m, options.Scope, c.text(rotateNewIDFlag), c.mode()))
	case role == "":
		c.journal.Policy = journal.NameOnly // The minions forget their old keys.
		selection := rotate.Selection{
			IDs: c.list(rotateIDFlag), Target: c.text(rotateTargetFlag), BatchSize: int(c.number(rotateBatchFlag)),
		}
		return rotationOutcome(rotate.Minions(c.ctx, c.m, selection, options))
	case stage == "prepare":
		next, err := c.nextKeyOptions()
		if err != nil {
			return outcome{}, err
		}
		return rotationOutcome(rotate.Prepare(c.ctx, c.m, next, options))
	case stage == "switch":
		return rotationOutcome(rotate.SwitchMaster(c.ctx, c.m, options))
	case stage == "finish":
		c.journal.Policy = journal.NameOnly
		return rotationOutcome(rotate.Finish(c.ctx, c.m, options))
	}
	return rotationOutcome(rotate.Status(c.m, options))
}

func (c *call) checkRotateFlags(role pki.Role, stage string) error {
	namesMinions := c.has(rotateIDFlag) || c.text(rotateTargetFlag) != ""
	switch size := c.number(rotateBatchFlag); {
	case namesMinions == (role != ""):
		return c.usageError("say whose key to change: give either --id or --target, or else --role")
	case c.has(rotateNewIDFlag) && (role != pki.Minion || c.text(rotateNewIDFlag) == ""):
		return c.usageError("--new-id takes an id, and goes with --role minion")
	case stage != "" && role != pki.Master:
		return c.usageError("--stage goes with --role master")
	case (c.has(rotateKeyFileFlag) || c.has(passphraseFlag)) && stage != "prepare":
		return c.usageError("--key-file and --passphrase-file go with --stage prepare")
	case size < 1 || size > rotate.LargestBatch:
		return c.usageError("--batch-size takes a number from 1 to %d", rotate.LargestBatch)
	case c.duration(rotateTimeoutFlag) <= 0 || c.duration(rotateWaitFlag) < 0:
		return c.usageError("--timeout and --wait take a time such as 30s")
	case c.m.IsMounted() && (namesMinions || stage != ""):
		return c.usageError("that rotation needs the running master, so it cannot be used with --root")
	}
	return nil
}

func (c *call) rotateOptions() rotate.Options {
	return rotate.Options{
		Scope: pki.Scope{ConfigDir: c.text(configDirFlag)}, Mode: c.mode(), Progress: c.tell,
		Timeout: c.duration(rotateTimeoutFlag), Wait: c.duration(rotateWaitFlag),
		Shield: func() func() { keyShield.raise(); return keyShield.lower },
	}
}

// tell says on standard error what a long command is doing.
func (c *call) tell(line string) {
	if !c.has(quietFlag) && !c.has(jsonFlag) {
		_, _ = io.WriteString(c.streams.err, text.Escape(line)+"\n")
	}
}

func (c *call) nextKeyOptions() (next salt.NextKeyOptions, err error) {
	next.Passphrase = func() ([]byte, error) {
		passphrase, err := c.secret("passphrase", passphraseFlag, nil)
		return []byte(passphrase), err
	}
	if c.has(rotateKeyFileFlag) {
		next.Given, err = c.readInput(c.text(rotateKeyFileFlag), limit.Key)
	}
	return next, err
}

type newIdentityResult struct {
	pkiRepairResult
	ID string `json:"id"`
	// Accept is the command for the master.
	Accept string `json:"accept"`
}

func newIdentityOutcome(made salt.NewIdentity, err error) (outcome, error) {
	o, err := repairOutcome(made.Repair, err)
	o.result = newIdentityResult{newPKIRepairResult(made.Repair), made.ID, made.Accept.String()}
	return o, err
}

type rotationResult struct {
	Stage   salt.RotationStage `json:"stage"`
	Ready   []string           `json:"ready"`
	Waiting []string           `json:"waiting"`
	// Reasons has one for each of Waiting.
	Reasons map[string]string `json:"reasons"`
	// The rest is empty for a rotation of minions' keys.
	OldFingerprint salt.Fingerprint `json:"old_fingerprint"`
	NewFingerprint salt.Fingerprint `json:"new_fingerprint"`
	NextKeyFile    string           `json:"next_key_file"`
	changeResult
}

func rotationOutcome(done rotate.Outcome, err error) (outcome, error) {
	o := changeOutcome(done.Changes, done.Findings)
	o.result = rotationResult{
		Stage: done.Stage, Ready: done.Ready, Waiting: done.Waiting, Reasons: done.Reasons,
		OldFingerprint: done.Key.From, NewFingerprint: done.Key.To, NextKeyFile: done.NextKeyFile,
		changeResult: changeResult{done.Changes},
	}
	return o, err
}

// mostListed is how many minions text names. JSON has them all.
const mostListed = 10

func (r rotationResult) print(p *printer) {
	if len(r.Changes) > 0 {
		p.changes(r.Changes)
	}
	isMasters := r.NewFingerprint != "" || r.Stage == salt.NoRotation
	if isMasters {
		p.line("stage:   %s", r.Stage)
	}
	if r.NewFingerprint != "" {
		p.line("new key: %s", r.NewFingerprint)
	}
	if len(r.Ready) > 0 {
		p.line("%s %s", map[bool]string{true: "ready:  ", false: "rotated:"}[isMasters], text.Join(r.Ready))
	}
	for i, id := range r.Waiting {
		if i == mostListed {
			p.line("waiting: %d more, which --json lists", len(r.Waiting)-i)
			break
		}
		p.prose("waiting: ", id+": "+r.Reasons[id])
	}
	if next := rotate.NextStage[r.Stage]; isMasters && p.ok && !p.dryRun && r.Stage != salt.Finished {
		condition := ""
		if len(r.Waiting) > 0 {
			condition = "put right what each is waiting for, and then run "
		}
		p.line("next:    %snodetrust pki rotate --role master --stage %s", condition, next)
	}
}
