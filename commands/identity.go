package commands

import (
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/identity"
	"github.com/nodetrust/nodetrust/internal/limit"
)

func identityCommands() []*command {
	return []*command{
		identityStoreCommand(), identityFindCommand(), identityListCommand(), identityCheckCommand(), identityMigrateCommand(),
		identityDeleteCommand(), identityConfigureCommand(), identityEnrollCommand(), identityVerifyCommand(),
	}
}

// Flags of every identity command.
var (
	identityURLFlag       = flag{name: "url", value: "URL", usage: "the appliance (default: the machine's Conjur settings)"}
	identityAccountFlag   = flag{name: "account", value: "NAME", usage: "the Conjur account (default: the settings)"}
	identityCertFlag      = flag{name: "cert-file", value: "FILE", usage: "the CA certificates to trust (default: the settings, else the system's)"}
	identityStoreFlag     = flag{name: "store", choices: choices(identity.Vault, identity.Netrc), usage: "the store (default: wincred on Windows, else netrc)"}
	identityNetrcFlag     = flag{name: "netrc", value: "FILE", usage: "the netrc that every client is taken to read (default: netrc_path, else /etc/conjur.identity)"}
	identityClientFlag    = flag{name: "client", value: "CLIENT", repeats: true, usage: "conjur-puppet[@VERSION], conjur-api-go or ansible"}
	identityOSAccountFlag = flag{name: "os-account", value: "NAME", usage: "refuse unless running as this account, such as SYSTEM"}
)

// Flags that some of them share.
var (
	identityNameFlag    = flag{name: "name", value: "NAME", usage: "only the entry with this name, or at this line of the netrc"}
	identityTimeoutFlag = flag{name: "timeout", value: "DURATION", fallback: "30s", usage: "how long to wait for the server"}
)

// identityMostTime keeps one enrolment within the time for which others wait on its lock.
const identityMostTime = 100 * time.Second

func identityFlags(own ...flag) []flag {
	return slices.Concat(own, []flag{
		identityURLFlag, identityAccountFlag, identityCertFlag, identityStoreFlag, identityNetrcFlag, identityClientFlag, identityOSAccountFlag,
	})
}

// identityRun turns the flags into options for a command's own function.
func identityRun(run func(*call, identity.Options) (outcome, error)) func(*call) (outcome, error) {
	return func(c *call) (outcome, error) {
		o := identity.Options{
			URL: c.text(identityURLFlag), Account: c.text(identityAccountFlag), Store: identity.Store(c.text(identityStoreFlag)),
			Netrc: c.text(identityNetrcFlag), OSAccount: c.text(identityOSAccountFlag), Name: c.text(identityNameFlag),
			CertFile: c.text(identityCertFlag), DryRun: c.dryRun(), Force: c.has(forceFlag),
			Certificate: func() ([]byte, error) { return c.readInput(c.text(identityCertFlag), limit.Key) },
		}
		var err error
		if o.Timeout, err = time.ParseDuration(c.text(identityTimeoutFlag)); err != nil || o.Timeout <= 0 || o.Timeout > identityMostTime {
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
	}
}

// identityResult is the result of the commands that change a store.
type identityResult struct{ identity.Report }

func (r identityResult) print(p *printer) {
	p.changes(r.Changes)
	if r.Store == identity.Vault && (p.ok || len(r.Changes) > 0) {
		p.line("in %s", r.Place)
	}
}

func identityChanged(report identity.Report, err error) (outcome, error) {
	return outcome{result: identityResult{report}, findings: report.Findings, changes: len(report.Changes)}, err
}
