package commands

import (
	"time"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/pki"
)

var (
	pkiRenewCRLFlag = &cli.BoolFlag{Name: "crl", Usage: "sign the CRLs again, with all their revocations"}
	pkiRenewCAFlag  = &cli.BoolFlag{Name: "ca", Usage: "sign the CA's own certificates again"}
	pkiValidForFlag = &cli.StringFlag{
		Name: "valid-for", DefaultText: "at least 5 years for a CRL, and 15 for a CA",
		Usage: "make them valid for this `DURATION` from now, such as 365d",
	}
)

func pkiRenewCommand() *cli.Command {
	return &cli.Command{
		Name:  "renew",
		Usage: "Extend the validity of a Puppet CA's CRLs or certificates",
		Description: describe(`Run it on the CA. It signs the CRLs or the CA's certificates again with the same keys
and contents, so every agent's certificate stays valid. It also updates the copies
that Puppet Server uses, and the server may keep running. If it needs a private key
that is kept offline, it says which one.`,
			example{"Every agent is locked out because the CA's CRL has expired", "nodetrust pki renew --crl"},
			example{"Give the CA ten more years", "nodetrust pki renew --ca --valid-for 3650d"},
		),
		Flags: []cli.Flag{pkiRenewCRLFlag, pkiRenewCAFlag, pkiValidForFlag, configDirFlag, pkiCADirFlag, checkFlag},
		Action: action(func(c *call) (outcome, error) {
			renewal := pki.Renewal{CRLs: c.has(pkiRenewCRLFlag), Certificates: c.has(pkiRenewCAFlag)}
			if !renewal.CRLs && !renewal.Certificates {
				return outcome{}, c.usageError("pki renew needs --crl, --ca or both")
			}
			if c.has(pkiValidForFlag) {
				const longest = 100 * 366 * 24 * time.Hour
				var ok bool
				renewal.ValidFor, ok = parseDurationWithDays(c.text(pkiValidForFlag))
				if !ok || renewal.ValidFor < time.Second || renewal.ValidFor > longest {
					return outcome{}, c.usageError("--valid-for takes a time of up to 100 years, such as 365d or 12h")
				}
			}
			return puppetRepairOutcome(pki.Renew(c.m, c.pkiScope(), renewal, c.repairMode()))
		}),
	}
}
