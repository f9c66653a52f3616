package commands

import (
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/identity"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

func identityCommands() []*cli.Command {
	return []*cli.Command{
		identityStoreCommand(), identityFindCommand(), identityListCommand(), identityCheckCommand(),
		identityMigrateCommand(), identityDeleteCommand(), identityConfigureCommand(), identityEnrollCommand(),
		identityRotateCommand(), identityVerifyCommand(),
	}
}

// Flags of every identity command.
var (
	identityURLFlag = &cli.StringFlag{
		Name: "url", DefaultText: "the machine's Conjur configuration",
		Usage: "the appliance's `URL`",
	}
	identityAccountFlag = &cli.StringFlag{
		Name: "account", DefaultText: "the configured one",
		Usage: "the `NAME` of the Conjur account",
	}
	identityCertFlag = &cli.StringFlag{
		Name: "cert-file", DefaultText: "the configured one, otherwise the system's",
		Usage: "the `FILE` of CA certificates to trust",
	}
	identityStoreFlag = oneOf(&cli.StringFlag{
		Name: "store", DefaultText: "wincred on Windows, else netrc",
		Usage: "the `STORE` that has the identity",
	}, identity.Vault, identity.Netrc)
	identityNetrcFlag = &cli.StringFlag{
		Name: "netrc", DefaultText: "netrc_path, else /etc/conjur.identity",
		Usage: "the netrc `FILE` to use, assuming that every client reads it",
	}
	identityClientFlag = &cli.StringSliceFlag{
		Name: "client",
		Usage: "a `CLIENT` that must find the identity: " +
			"conjur-puppet[@VERSION], conjur-api-go, ansible or conjur-cli-python",
	}
	identityOSAccountFlag = &cli.StringFlag{
		Name:  "os-account",
		Usage: "refuse unless running as the account `NAME`, such as SYSTEM",
	}
)

// Flags that some of them share.
var (
	identityNameFlag = &cli.StringFlag{
		Name:  "name",
		Usage: "only the entry with this `NAME`, or at this line of the netrc",
	}
	identityTimeoutFlag = &cli.DurationFlag{
		Name: "timeout", Value: 30 * time.Second,
		Usage: "wait this `DURATION` for the server",
	}
)

// maxIdentityTimeout keeps one enrolment within the time for which others wait on its lock.
const maxIdentityTimeout = 100 * time.Second

func identityFlags(own ...cli.Flag) []cli.Flag {
	return slices.Concat(own, []cli.Flag{
		identityURLFlag, identityAccountFlag, identityCertFlag, identityStoreFlag, identityNetrcFlag,
		identityClientFlag, identityOSAccountFlag, asSystemFlag,
	})
}

// identityAction turns the flags into options for a command's own function.
func identityAction(run func(*call, identity.Options) (outcome, error)) cli.ActionFunc {
	return action(func(c *call) (outcome, error) {
		o := identity.Options{
			URL: c.text(identityURLFlag), Account: c.text(identityAccountFlag),
			Store: identity.Store(c.text(identityStoreFlag)), Netrc: c.text(identityNetrcFlag),
			OSAccount: c.text(identityOSAccountFlag), Name: c.text(identityNameFlag),
			CertFile: c.text(identityCertFlag), DryRun: c.dryRun(), Force: c.has(forceFlag), Journal: c.journal,
			Certificate: func() ([]byte, error) { return c.readInput(c.text(identityCertFlag), limit.Bundle) },
		}
		o.Timeout = c.duration(identityTimeoutFlag)
		if c.has(identityTimeoutFlag) && (o.Timeout <= 0 || o.Timeout > maxIdentityTimeout) {
			return outcome{}, c.usageError("--timeout takes a time of up to 100s, such as 10s")
		}
		for _, name := range c.list(identityClientFlag) {
			client, err := identity.ParseClient(name)
			if err != nil {
				return outcome{}, err
			}
			o.Clients = append(o.Clients, client)
		}
		return run(c, o)
	})
}

// identityResult is the result of the commands that change a store.
type identityResult struct{ identity.Report }

func (r identityResult) print(p *printer) {
	if r.Reply == identity.Accepted {
		p.line("the server accepts the stored key of %s", r.Login)
	}
	p.changes(r.Changes)
	if r.Store == identity.Vault && (p.ok || len(r.Changes) > 0) {
		p.line("in %s", r.Place)
	}
}

func identityOutcome(report identity.Report, err error) (outcome, error) {
	return outcome{result: identityResult{report}, findings: report.Findings, changes: len(report.Changes)}, err
}
