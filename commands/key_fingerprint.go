package commands

import (
	"cmp"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/keys"
)

var (
	keyStyleFlag = oneOf(&cli.StringFlag{
		Name: "style", DefaultText: "puppet for a certificate or request, else salt",
		Usage: "the `STYLE` of the fingerprint",
	}, keys.SaltStyle, keys.PuppetStyle, keys.SPKIStyle, keys.SSHStyle)
	keyHashFlag = &cli.StringFlag{
		Name: "hash", Value: "sha256",
		Usage: "the hash's `NAME`, as in Salt's hash_type: md5, sha1, sha256, sha512 and others",
	}
	keyFingerprintVersionFlag = &cli.StringFlag{
		Name:  "salt-version",
		Usage: "print what that `VERSION` of Salt prints for the file exactly as it is",
	}
	keyExpectFlag = &cli.StringFlag{
		Name:  "expect",
		Usage: "exit 1 unless each file has this `FINGERPRINT`, in any hash and case",
	}
)

func keyFingerprintCommand() *cli.Command {
	return &cli.Command{
		Name:  "fingerprint",
		Usage: "Print the fingerprint of a key, certificate or request",
		Description: describe(`For a key, prints Salt's fingerprint of the public key in Salt's standard format.
It is the same however the file is formatted, and for the matching private key.
For a certificate or certificate request, prints Puppet's fingerprint. With a
single file, only the fingerprint is printed.`,
			example{
				"The fingerprint that salt-key -f should show",
				"nodetrust key fingerprint /etc/salt/pki/minion/minion.pub",
			},
			example{
				"What Salt 3004 prints for this exact file",
				"nodetrust key fingerprint --salt-version 3004 minion.pub",
			},
			example{
				"Check a master_finger value, and learn why a wrong one does not match",
				"nodetrust key fingerprint master.pub --expect $FINGERPRINT",
			},
		),
		ArgsUsage: "FILE...",
		Flags:     []cli.Flag{keyStyleFlag, keyHashFlag, keyFingerprintVersionFlag, keyExpectFlag, passphraseFlag},
		Action:    action(runKeyFingerprint),
	}
}

type keyFingerprintResult struct {
	Files []keyFingerprintFile `json:"files"`
	// SaltVersion is empty for the canonical fingerprint, which every version shares.
	SaltVersion string `json:"salt_version"`
}

type keyFingerprintFile struct {
	Path        string         `json:"path"`
	Kind        keys.Kind      `json:"kind"`
	Algorithm   keys.Algorithm `json:"algorithm"`
	Bits        *int           `json:"bits"`
	Fingerprint string         `json:"fingerprint"`
	SPKI        string         `json:"spki_sha256"`
	Defects     []keys.Defect  `json:"defects"`
}

func (r keyFingerprintResult) print(p *printer) {
	for _, file := range r.Files {
		p.line("%s  %s", file.Fingerprint, file.Path)
	}
}

// keyFingerprinter holds the flags of one call.
type keyFingerprinter struct {
	style  keys.Style
	hash   keys.Hash
	asSalt *keys.SaltVersion
	pin    *keys.Pin
}

func newKeyFingerprinter(c *call) (keyFingerprinter, error) {
	f := keyFingerprinter{style: keys.Style(c.text(keyStyleFlag))}
	var hashErr, versionErr, pinErr error
	f.hash, hashErr = keys.ParseHash(c.text(keyHashFlag))
	if c.has(keyFingerprintVersionFlag) {
		f.asSalt = new(keys.SaltVersion)
		*f.asSalt, versionErr = saltversion.Parse(c.text(keyFingerprintVersionFlag))
		if cmp.Or(f.style, keys.SaltStyle) != keys.SaltStyle {
			versionErr = c.usageError("--salt-version can be used only with --style salt")
		}
	}
	if c.has(keyExpectFlag) {
		f.pin = new(keys.Pin)
		*f.pin, pinErr = c.fingerprintFrom(keyExpectFlag)
	}
	return f, finding.Invalid(cmp.Or(hashErr, versionErr, pinErr))
}

func (f keyFingerprinter) describe(path string, in salt.Input) (keyFingerprintFile, error) {
	file := keyFingerprintFile{Path: path, Kind: "invalid"}
	if errors.Is(in.Damage, keys.ErrEncrypted) {
		file.Kind = keys.EncryptedPrivate
	}
	if k := in.Key; k != nil {
		file.Kind, file.Algorithm, file.Defects = k.Kind, k.Algorithm, k.Defects
		file.SPKI, _ = k.Fingerprint(keys.SPKIStyle, keys.SHA256) // every key has one
		if k.Bits > 0 {
			file.Bits = &k.Bits
		}
	}
	if f.asSalt != nil {
		file.Fingerprint = keys.SaltFileFingerprint(in.Data, *f.asSalt, f.hash)
		return file, nil
	}
	var err error
	if file.Fingerprint, err = in.Key.Fingerprint(cmp.Or(f.style, in.Key.NativeStyle()), f.hash); err != nil {
		return file, finding.Invalidf("%s: %w", in.Name, err)
	}
	return file, nil
}

func runKeyFingerprint(c *call) (outcome, error) {
	f, err := newKeyFingerprinter(c)
	if err != nil {
		return outcome{}, err
	}
	paths, reader := expandFiles(c.args), keyReader{c: c, allowsNonKey: f.asSalt != nil}
	var r keyFingerprintResult
	if f.asSalt != nil {
		r.SaltVersion = f.asSalt.String()
	}
	o := outcome{valueOnly: len(paths) == 1}
	var failures []error
	for _, path := range paths {
		in, err := reader.read(path)
		var file keyFingerprintFile
		if err == nil {
			file, err = f.describe(path, in)
		}
		if err != nil { // the other files still have their answers
			failures = append(failures, err)
			continue
		}
		r.Files, o.value = append(r.Files, file), file.Fingerprint
		o.findings = append(o.findings, salt.Inspect(in, f.pin)...)
	}
	o.result = r
	return o, errors.Join(failures...)
}
