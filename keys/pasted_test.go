package keys

import (
	"strings"
	"testing"
)

func TestAFingerprintIsReadAsPeoplePasteIt(t *testing.T) {
	pairs := strings.Repeat("ab:0c:", 15) + "ab:0c"
	for pasted, looksLikeSalts := range map[string]bool{
		"master.pub:  " + pairs:                                  true,
		"Local Keys:\nmaster.pub:  " + pairs + "\n":              true,
		"db:  " + pairs:                                          true,
		"local:\r\n    " + pairs:                                 true,
		`{"local": "` + pairs + `"}`:                             true,
		"master_finger: '" + pairs + "'":                         true,
		"“" + pairs + "”":                                        true,
		pairs[:3] + "\n" + pairs[3:]:                             true,
		pairs[:48] + "\n  " + pairs[48:]:                         true,
		pairs[:47] + "  " + pairs[47:]:                           true,
		pairs[:49] + "\\\n" + pairs[49:]:                         true,
		"master.pem:  " + pairs:                                  false,
		"sha256 Fingerprint= " + pairs:                           false,
		"'(SHA256) " + pairs[:48] + "\n" + pairs[48:] + "'":      false,
		"ca_fingerprint = " + strings.ReplaceAll(pairs, ":", ""): false,
	} {
		pin, err := ParsePin(pasted)
		if err != nil || pin.SaltText() != pairs || pin.LooksLikeSalts() != looksLikeSalts {
			t.Errorf("%q gives %+v, %v", pasted, pin, err)
		}
	}
	for pasted, want := range map[string]string{
		"master.pem:  " + pairs + "\nmaster.pub:  " + pairs: "more than one",
		"master.pub:  " + pairs[3:]:                         "not a complete",
	} {
		if _, err := ParsePin(pasted); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", pasted, err, want)
		}
	}
}
