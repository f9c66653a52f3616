package keys

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
)

type recordedFile struct {
	Key            string            `json:"key"`
	Kind           Kind              `json:"kind"`
	SPKI           string            `json:"spki_sha256"`
	Canonical      string            `json:"canonical_fingerprint"`
	Salt           map[string]string `json:"salt_fingerprint"`
	FileSHA256     string            `json:"file_sha256"`
	LoadsAsPublic  map[string]bool   `json:"loads_as_public"`
	LoadsAsPrivate map[string]bool   `json:"loads_as_private"`
}

type recordings struct {
	Keys map[string]struct {
		Algorithm Algorithm
		Bits      int
		Canonical map[string]string `json:"canonical_fingerprint"`
	}
	Files map[string]recordedFile
	Pairs []struct {
		Stored, Presented string
		SameKey           *bool              `json:"same_key"`
		Result            map[string]Outcome `json:"result"`
		SameVersion       map[string]Outcome `json:"result_minion_same_version"`
		Pending           map[string]Outcome `json:"result_if_stored_is_pending"`
	}
}

func fixture(t testing.TB, name string) []byte {
	t.Helper()
	return []byte(machinetest.ReadFixture(t, "keys/"+name))
}

func recorded(t testing.TB) recordings {
	t.Helper()
	var r recordings
	machinetest.Must(t, json.Unmarshal(fixture(t, "expected.json"), &r))
	if len(r.Files) == 0 || len(r.Pairs) == 0 {
		t.Fatal("no recorded rows")
	}
	return r
}

func throwaway() ([]byte, error) { return []byte("throwaway"), nil }

func mustParse(t testing.TB, name string) *Key {
	t.Helper()
	k, err := Parse(fixture(t, name), throwaway)
	machinetest.Must(t, err)
	return k
}

func version(t *testing.T, s string) SaltVersion {
	t.Helper()
	v, err := saltversion.Parse(s)
	machinetest.Must(t, err)
	return v
}

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestRecordedFiles(t *testing.T) {
	r := recorded(t)
	for name, want := range r.Files {
		t.Run(name, func(t *testing.T) {
			data := fixture(t, name)
			same(t, "the bytes as checked out", want.FileSHA256, fmt.Sprintf("%x", sha256.Sum256(data)))
			for v, fingerprint := range want.Salt {
				same(t, "Salt "+v, fingerprint, SaltFileFingerprint(data, version(t, v), SHA256))
			}
			k, err := Parse(data, throwaway)
			if want.Key == "" {
				same(t, "refused", true, err != nil)
				return
			}
			machinetest.Must(t, err)
			key := r.Keys[want.Key]
			same(t, "what it is",
				fmt.Sprint(want.Kind, key.Algorithm, key.Bits), fmt.Sprint(k.Kind, k.Algorithm, k.Bits))
			spki, err := k.Fingerprint(SPKIStyle, SHA256)
			machinetest.Must(t, err)
			same(t, "SPKI", want.SPKI, spki)
			for hashName, fingerprint := range key.Canonical {
				h, err := ParseHash(hashName)
				machinetest.Must(t, err)
				same(t, hashName, fingerprint, k.SaltFingerprint(h))
			}
			for as, loads := range map[Kind]map[string]bool{Public: want.LoadsAsPublic, Private: want.LoadsAsPrivate} {
				if loads != nil {
					got := map[string]bool{"pycryptodome": pycryptodome.load(k, as) == nil,
						"cryptography": cryptography.load(k, as) == nil}
					same(t, "loads as "+string(as), loads, got)
				}
			}
		})
	}
}

func TestRecordedPairs(t *testing.T) {
	for _, pair := range recorded(t).Pairs {
		t.Run(pair.Stored+" "+pair.Presented, func(t *testing.T) {
			stored, presented := fixture(t, pair.Stored), fixture(t, pair.Presented)
			for v, want := range pair.Result {
				same(t, v, want, SignIn{Stored: stored, Presented: presented, Master: version(t, v)}.Outcome())
			}
			for v, want := range pair.SameVersion {
				same(t, v+" on both", want,
					SignIn{Stored: stored, Presented: presented,
						Master: version(t, v), Minion: version(t, v)}.Outcome())
			}
			for v, want := range pair.Pending {
				same(t, v+" pending", want,
					SignIn{Stored: stored, Presented: presented, Master: version(t, v), Pending: true}.Outcome())
			}
			a, errA := Parse(stored, nil)
			b, errB := Parse(presented, nil)
			if same(t, "both hold a key", pair.SameKey != nil, errors.Join(errA, errB) == nil); pair.SameKey != nil {
				same(t, "same key", *pair.SameKey, a.Same(b))
			}
		})
	}
}
