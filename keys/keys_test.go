package keys

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func TestDefects(t *testing.T) {
	for name, want := range map[string][]Defect{
		"a-lf.pub": nil, "a-no-final-newline.pub": nil, "a-private-pkcs1.pem": nil,
		"a-private-encrypted-legacy.pem": nil, "a-cert.pem": nil,
		"a-crlf.pub": {CRLF}, "a-cr.pub": {BareCR}, "a-mixed.pub": {CRLF, MixedLineEnds},
		"a-blank-lines-around.pub": {BlankLines}, "a-blank-line-inside.pub": {BlankLines},
		"a-utf8-bom-crlf.pub": {BOM, CRLF}, "a-utf16be.pub": {CRLF, UTF16}, "a-indented.pub": {Indented},
		"a-trailing-spaces.pub": {TrailingSpaces}, "a-wrap76.pub": {Wrap},
		"a-literal-backslash-n.pub": {EscapedNewline},
		"a-spaces-for-newlines.pub": {OneLine}, "a-comment-before.pub": {TextAround}, "a-pkcs1.pub": {PKCS1},
		"a-spki.der": {DER}, "a-openssh.pub": {OpenSSH},
	} {
		same(t, name, want, mustParse(t, name).Defects)
	}
}

func TestDifferencesNameTheSide(t *testing.T) {
	for _, tt := range []struct{ a, b, want string }{
		{"a-lf.pub", "a-lf.pub", ""},
		{"a-lf.pub", "a-crlf.pub", "b:crlf"},
		{"a-utf8-bom.pub", "a-no-final-newline.pub", "a:bom a:final-newline"},
		{"a-wrap76.pub", "a-pkcs1.pub", "a:wrap b:pkcs1"},
		{"a-private-pkcs1.pem", "a-lf.pub", "a:pem-type"},
		{"a-blank-line-inside.pub", "a-blank-lines-around.pub", "b:spacing"},
	} {
		var got []string
		for _, d := range Differences(mustParse(t, tt.a), mustParse(t, tt.b)) {
			got = append(got, fmt.Sprint(d.Side, ":", d.Name))
		}
		same(t, tt.a+" "+tt.b, tt.want, strings.Join(got, " "))
	}
}

func TestEncryptedKeysNeedTheRightPassphrase(t *testing.T) {
	for _, name := range []string{"a-private-encrypted-legacy.pem", "a-private-encrypted-pkcs8.pem"} {
		if _, err := Parse(fixture(t, name), nil); !errors.Is(err, ErrEncrypted) {
			t.Errorf("%s without a passphrase: %v", name, err)
		}
		if _, err := Parse(fixture(t, name),
			func() ([]byte, error) { return []byte("wrong"), nil }); !errors.Is(err, errWrongPassphrase) {
			t.Errorf("%s with a wrong passphrase: %v", name, err)
		}
		normal, kind, err := Normalize(bytes.ReplaceAll(fixture(t, name), []byte("\n"), []byte("\r\n")))
		machinetest.Must(t, err)
		same(t, name, string(EncryptedPrivate)+strings.TrimSpace(string(fixture(t, name))), string(kind)+string(normal))
	}
}

func TestPins(t *testing.T) {
	r := recorded(t)
	canonical, crlf := r.Keys["a"].Canonical, r.Files["a-crlf.pub"].Salt["3004"]
	for _, tt := range []struct {
		file, pin string
		// mismatch is part of the explanation, or empty for a match.
		mismatch string
	}{
		{"a-lf.pub", canonical["sha256"], ""},
		{"a-utf16le.pub", strings.ToUpper(canonical["md5"]), ""},
		{"a-private-pkcs8.pem", strings.ReplaceAll(canonical["sha512"], ":", ""), ""},
		{"a-lf.pub", r.Files["a-lf.pub"].SPKI, ""},
		{"a-lf.pub", "SHA2-256(stdin)= " + r.Files["a-lf.pub"].SPKI + "\n", ""},
		{"a-lf.pub", "(stdin)= " + canonical["md5"], ""},
		{"a-lf.pub", r.Files["a-lf.pub"].FileSHA256 + " *master.pub", ""},
		{"a-lf.pub", r.Files["a-lf.pub"].FileSHA256 + "  -\n", ""},
		{"a-crlf.pub", crlf, ""},
		{"a-utf16le.pub", r.Files["a-utf16le.pub"].Salt["3004"], ""},
		{"a-lf.pub", crlf, "CRLF"},
		{"a-lf.pub", r.Files["a-pkcs1.pub"].Salt["3004"], "PKCS#1"},
		{"a-lf.pub", r.Files["a-wrap76.pub"].Salt["3004"], "76 columns"},
		{"a-lf.pub", r.Files["a-utf16le.pub"].Salt["3004"], "UTF-16"},
		{"a-lf.pub", r.Files["a-lf.pub"].FileSHA256, ""},
		{"a-private-pkcs8.pem", r.Files["a-no-final-newline.pub"].FileSHA256, ""},
		{"a-crlf.pub", r.Files["a-no-final-newline.pub"].FileSHA256, ""},
		{"a-lf.pub", r.Files["a-crlf.pub"].FileSHA256, "BEGIN and END"},
		{"b-lf.pub", r.Files["a-lf.pub"].FileSHA256, "a different key"},
		{"a-private-pkcs8.pem",
			r.Files["a-private-pkcs1.pem"].Salt["3004"], "this key, but was computed from the private key's file"},
		{"a-openssh.pub", r.Files["a-openssh.pub"].Salt["3004"], "empty input"},
		{"b-lf.pub", canonical["sha256"], "a different key"},
	} {
		pin, err := ParsePin(tt.pin)
		machinetest.Must(t, err)
		k := mustParse(t, tt.file)
		if pin.Matches(k) != (tt.mismatch == "") || !strings.Contains(pin.Mismatch(k), tt.mismatch) {
			t.Errorf("%s with %s: matches %t, %s; want %q", tt.file, tt.pin, pin.Matches(k),
				pin.Mismatch(k), tt.mismatch)
		}
	}
	for _, bad := range []string{"", "27:1a", "zz", canonical["sha256"] + ":00", "SHA256:"} {
		if _, err := ParsePin(bad); err == nil {
			t.Errorf("%q passed for a fingerprint", bad)
		}
	}
}

func TestEveryStyleIsItsOwnPin(t *testing.T) {
	k := mustParse(t, "a-cert.pem")
	for _, style := range []Style{SaltStyle, PuppetStyle, SPKIStyle, SSHStyle} {
		for _, h := range hashes {
			fingerprint, err := k.Fingerprint(style, h)
			machinetest.Must(t, err)
			if pin, err := ParsePin(fingerprint); err != nil || !pin.Matches(k) {
				t.Errorf("%s does not match its own key: %v", fingerprint, err)
			}
		}
	}
}

func TestAKeyInTheLinesThatSaltSkipsMatchesNoPin(t *testing.T) {
	_, trusted, _ := strings.Cut(string(fixture(t, "a-lf.pub")), "\n")
	forged := []byte(strings.ReplaceAll(string(fixture(t, "b-lf.pub")), "\n", " ") + "\n" + trusted)
	want := recorded(t).Keys["a"].Canonical["sha256"]
	same(t, "what Salt prints", want, SaltFileFingerprint(forged, SaltVersion{Major: 3006}, SHA256))
	k, err := Parse(forged, nil)
	machinetest.Must(t, err)
	if pin, _ := ParsePin(want); pin.Matches(k) {
		t.Error("key b passed under the fingerprint of key a")
	}
}

func TestAnySpellingGivesOneFingerprint(t *testing.T) {
	r := recorded(t)
	names := []string{
		"a-lf.pub", "a-pkcs1.pub",
		"a-private-pkcs8.pem", "a-cert.pem", "a-csr.pem", "ec-p256-private.pem", "ed25519.pub",
	}
	rapid.Check(t, func(rt *rapid.T) {
		name := rapid.SampledFrom(names).Draw(rt, "file")
		b := mustParse(t, name).block
		lines := []string{beginMark + b.label + dashes}
		for line := range slices.Chunk(base64.StdEncoding.AppendEncode(nil, b.der),
			rapid.IntRange(1, 200).Draw(rt, "width")) {
			lines = append(lines, string(line))
		}
		lineEnd := rapid.SampledFrom([]string{"\n", "\r\n", "\r", " ", `\n`, `\r\n`, "  \n\t", "\n\n"}).
			Draw(rt, "line end")
		spelled := rapid.SampledFrom([]string{"", "\ufeff", "# web1\n", "\n  "}).Draw(rt, "start") +
			strings.Join(append(lines, endMark+b.label+dashes), lineEnd) +
			rapid.SampledFrom([]string{"", lineEnd, "\nnotes"}).Draw(rt, "end")
		if rapid.Bool().Draw(rt, "UTF-16") {
			spelled, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(spelled)
		}
		k, err := Parse([]byte(spelled), nil)
		if err != nil || k.SaltFingerprint(SHA256) != r.Files[name].Canonical {
			rt.Fatalf("%q: %v", spelled, err)
		}
		checkNormalForm(t, k)
	})
}

func checkNormalForm(t *testing.T, k *Key) {
	t.Helper()
	normal, kind, err := Normalize(k.text)
	if err != nil {
		same(t, "only a bundle cannot be normalized", true, strings.Contains(k.block.after, beginMark))
		return
	}
	again, err := Parse(normal, nil)
	machinetest.Must(t, err)
	if !again.Same(k) || kind != k.Kind || again.Kind != kind || len(again.Defects) > 0 {
		t.Errorf("%q became %q, with %v", k.text, normal, again.Defects)
	}
	twice, _, _ := Normalize(normal)
	same(t, "normalized twice", string(normal), string(twice))
}

func FuzzParse(f *testing.F) {
	for name := range recorded(f).Files {
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		SignIn{Stored: data, Presented: data}.Outcome()
		if k, err := Parse(data, nil); err == nil {
			checkNormalForm(t, k)
		}
	})
}

func FuzzParsePin(f *testing.F) {
	k := mustParse(f, "a-lf.pub")
	f.Add("(SHA1) 0D:EF:35:27:19:76:1C:B1:03:50:2D:BB:A7:DB:42:3D:D4:05:65:D3")
	f.Add("SHA256:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU")
	f.Fuzz(func(t *testing.T, s string) {
		if pin, err := ParsePin(s); err == nil && pin.Matches(k) {
			t.Errorf("%q matches a key that it was not made from", s)
		}
	})
}
