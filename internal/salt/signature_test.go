package salt_test

import (
	"encoding/base64"
	"maps"
	"testing"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/salttest"
)

func TestAStoredSignatureIsMadeAgainOnlyWhereItIsProvenStale(t *testing.T) {
	const dir, stored = "etc/salt/pki/master/", "etc/salt/pki/master/master_pubkey_signature"
	key := publicKey(t, "a")
	sign := func(signer, text string) string {
		return base64.StdEncoding.EncodeToString(salttest.Sign(t, privateKey(t, signer), text)) + "\n"
	}
	good := sign("b", key)
	for name, tt := range map[string]struct {
		version, file, signature string
		files                    files
		words                    string
		needs                    finding.Need
	}{
		"sound":               {version: "3007.9", file: stored, signature: good},
		"under 3008's name":   {version: "3008.2", file: dir + "hub_pubkey_signature", signature: good},
		"sent with a newline": {version: "3006.0", file: stored, signature: sign("b", key+"\n")},
		"over a newline":      {"3006.12", stored, sign("b", key+"\n"), nil, "final newline", finding.NeedsNothing},
		"of an earlier key":   {"3007.9", stored, sign("b", "old"), nil, "an earlier key", finding.NeedsNothing},
		"cut short":           {"3007.9", stored, good[:100], nil, "damaged", finding.NeedsNothing},
		"missing":             {"3007.9", stored, "absent", nil, "does not start", finding.NeedsNothing},
		"by another key":      {"3007.9", stored, sign("a", key), nil, "kept elsewhere", finding.NeedsDecision},
		"the signing key is away": {"3007.9", stored, sign("b", "old"), files{dir + "master_sign.pem": "absent"},
			"the machine that has the private signing key", finding.NeedsPerson},
	} {
		t.Run(name, func(t *testing.T) {
			disk := files{
				"etc/salt/master":     "id: hub\nmaster_sign_pubkey: True\nmaster_use_pubkey_signature: True\n",
				installed(tt.version): "", tt.file: tt.signature,
				dir + "master.pem": privateKey(t, "a"), dir + "master.pub": key + "\n",
				dir + "master_sign.pem": privateKey(t, "b"), dir + "master_sign.pub": publicKey(t, "b"),
			}
			maps.Copy(disk, tt.files)
			maps.DeleteFunc(disk, func(_, content string) bool { return content == "absent" })
			m := machinetest.Linux(t, disk)
			findings := examine(t, m, inquiry.Inquiry{})
			if tt.needs == "" {
				only(t, findings, "", "")
				return
			}
			found := only(t, findings, finding.SaltMasterKeySignature, tt.words)
			isAutomatic := found.Remedy.Op != nil
			if found.Subject != "/"+tt.file || found.Remedy.Needs != tt.needs ||
				isAutomatic != (tt.needs == finding.NeedsNothing) {
				t.Fatalf("found %+v, with %+v", found, found.Remedy)
			}
			if isAutomatic {
				restarts, err := plan.CarryOut(t.Context(), found.Remedy, plan.Mode{})
				machinetest.Must(t, err)
				only(t, restarts.Findings.With(finding.Restart), finding.Restart, "salt-master")
				if got := string(keydir.Read(m, "/"+tt.file).Data); got != good {
					t.Errorf("the new signature is %q, want %q", got, good)
				}
			}
		})
	}
}
