package commands

import (
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/change/journal"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/puppet"
	"github.com/nodetrust/nodetrust/pki"
)

var (
	pkiRenewCRLFlag      = &cli.BoolFlag{Name: "crl", Usage: "sign the CRLs again, with all their revocations"}
	pkiRenewCAFlag       = &cli.BoolFlag{Name: "ca", Usage: "sign the CA's own certificates again"}
	pkiRenewServerFlag   = &cli.BoolFlag{Name: "server", Usage: "sign this Puppet Server's own certificate again"}
	pkiRenewCertnameFlag = &cli.StringSliceFlag{
		Name: "certname", Usage: "sign the certificate of the agent `NAME` again, even if it has expired",
	}
	pkiRenewExpiringFlag = &cli.BoolFlag{
		Name: "expiring", Usage: "sign each certificate again that is still valid and expires within --expires-in",
	}
	pkiRenewWithinFlag = &cli.StringFlag{
		Name: expiresInFlag.Name, Value: expiresInFlag.Value,
		Usage: "the `DURATION` that --expiring looks ahead, such as 90d",
	}
	pkiAltNamesFlag = &cli.StringFlag{
		Name: "dns-alt-names", DefaultText: "the names that it has",
		Usage: "give the certificate these `NAMES`, separated by commas, beside its certname",
	}
	pkiValidForFlag = &cli.StringFlag{
		Name: "valid-for", DefaultText: "5 years for a CRL, 15 for a CA, and the CA's ca_ttl for a host",
		Usage: "make them valid for this `DURATION` from now, such as 365d, unless they last longer",
	}
)

func pkiRenewCommand() *cli.Command {
	return &cli.Command{
		Name:  "renew",
		Usage: "Extend the validity of a Puppet CA's CRLs or certificates",
		Description: describe(`Run it on the CA. It signs CRLs or certificates again with the same keys and contents,
so every agent keeps working. It never shortens anything, and never renews a revoked
certificate. It also updates the copies that Puppet Server and PuppetDB use, and the
server may keep running. If it needs a private key that is kept offline, it says which one.`,
			example{"Every agent is locked out because the CA's CRL has expired", "nodetrust pki renew --crl"},
			example{"The server's own certificate is about to expire", "nodetrust pki renew --server"},
			example{
				"Renew an agent's, which repair then fetches there",
				"nodetrust pki renew --certname web1.example.test",
			},
			example{"Make the CA last twenty years from now", "nodetrust pki renew --ca --valid-for 7300d"},
		),
		Flags: []cli.Flag{
			pkiRenewCRLFlag, pkiRenewCAFlag, pkiRenewServerFlag, pkiRenewCertnameFlag, pkiRenewExpiringFlag,
			pkiRenewWithinFlag, pkiAltNamesFlag, pkiValidForFlag, configDirFlag, pkiCADirFlag, checkFlag,
		},
		Action: action(runPKIRenew),
	}
}

func runPKIRenew(c *call) (outcome, error) {
	own := puppet.Renewal{CRLs: c.has(pkiRenewCRLFlag), Certificates: c.has(pkiRenewCAFlag)}
	if c.has(pkiValidForFlag) {
		const longest = 100 * 366 * 24 * time.Hour
		var ok bool
		own.ValidFor, ok = parseDurationWithDays(c.text(pkiValidForFlag))
		if !ok || own.ValidFor < time.Second || own.ValidFor > longest {
			return outcome{}, c.usageError("--valid-for takes a time of up to 100 years, such as 5y, 365d or 12h")
		}
	}
	scope := pki.Scope{ConfigDir: c.text(configDirFlag), CADir: c.text(pkiCADirFlag)}
	isForOwn := own.CRLs || own.Certificates
	isForHosts := c.has(pkiRenewServerFlag) || c.has(pkiRenewCertnameFlag) || c.has(pkiRenewExpiringFlag)
	switch {
	case c.has(pkiRenewWithinFlag) && !c.has(pkiRenewExpiringFlag):
		return outcome{}, c.usageError("--expires-in needs --expiring")
	case c.has(pkiAltNamesFlag) && !isForHosts:
		return outcome{}, c.usageError("--dns-alt-names needs --server or --certname")
	case isForOwn && isForHosts:
		return outcome{}, c.usageError("renew with --crl or --ca first, and the hosts' certificates in a second call")
	case isForOwn:
		return puppetRepairOutcome(puppet.Renew(c.m.WithSettingsCache(), scope, own, c.mode()))
	case !isForHosts:
		return outcome{}, c.usageError("pki renew needs --crl, --ca, --server, --certname or --expiring")
	}
	hosts, err := c.hostRenewal(own.ValidFor)
	if err != nil {
		return outcome{}, err
	}
	renewed, err := puppet.RenewHosts(c.m.WithSettingsCache(), scope, hosts, c.mode())
	if err == nil { // The history thus tells this renewal from that of the CA's own files.
		c.journal.Run.Repaired = []journal.Fault{{ID: finding.PuppetCertRenewed, Subject: renewed.Dir}}
	}
	return puppetRepairOutcome(renewed, err)
}

func (c *call) hostRenewal(validFor time.Duration) (puppet.HostRenewal, error) {
	hosts := puppet.HostRenewal{
		Server: c.has(pkiRenewServerFlag), ValidFor: validFor,
		Certnames: splitAtCommas(c.list(pkiRenewCertnameFlag)), AltNames: splitAtCommas(c.list(pkiAltNamesFlag)),
	}
	if c.has(pkiRenewExpiringFlag) {
		var ok bool
		hosts.ExpiringWithin, ok = parseDurationWithDays(c.text(pkiRenewWithinFlag))
		if !ok || hosts.ExpiringWithin <= 0 {
			return hosts, c.usageError("--expires-in takes a time such as 30d or 12h")
		}
	}
	return hosts, nil
}

// splitAtCommas reads lists of names as `puppetserver ca` and puppet.conf have them.
func splitAtCommas(lists []string) (names []string) {
	for _, list := range lists {
		for name := range strings.SplitSeq(list, ",") {
			names = append(names, strings.TrimSpace(name))
		}
	}
	return names
}
