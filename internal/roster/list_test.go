package roster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const fingerprint = "27:1a:a7:39:b4:9e:08:1e:27:1a:a7:39:b4:9e:08:1e:27:1a:a7:39:b4:9e:08:1e:27:1a:a7:39:b4:9e:08:1e"

func parse(list string) ([]Entry, error) {
	return ParseList([]byte(strings.NewReplacer("PAIRS", fingerprint, "UPPER", strings.ToUpper(fingerprint),
		"DIGITS", strings.ReplaceAll(fingerprint, ":", "")).Replace(list)))
}

func TestListsAsProvisioningWritesThem(t *testing.T) {
	for _, list := range []string{
		"web1,PAIRS", "web1 PAIRS\n", "web1\tDIGITS\r\n", "web1;PAIRS;;", " web1 , PAIRS ", `"web1","PAIRS"`,
		"\ufeffid,fingerprint\r\n\r\nweb1,PAIRS\r\n,\r\n", "# new hosts\nweb1 PAIRS # the shop", "web1: PAIRS",
		"Fingerprint,Minion ID\nPAIRS,web1", "DIGITS  web1", "sep=;\nName;Fingerabdruck\nweb1;PAIRS",
		"New hosts, March\n\nrack,hostname,sha256 fingerprint,note\n4,web1,PAIRS,\"a, b\"",
		"#TYPE System.Object\n\"Id\",\"Fingerprint\"\n\"web1\",\"PAIRS\"", "ID  FINGERPRINT\nweb1  (SHA256) UPPER",
		"web1 (SHA256) UPPER", "web1\t(SHA256)\tUPPER", "web1,(SHA256) UPPER", "web1 sha256 Fingerprint=UPPER",
		"web1 SHA2-256(stdin)= DIGITS", "web1 DIGITS  -", "id,fingerprint\nweb1,PAIRS\nid,fingerprint\n",
		"\u00a0web1\u00a0,PAIRS\u00a0", "| id | fingerprint |\n| web1 | PAIRS |",
	} {
		entries, err := parse(list)
		var got []string
		for _, entry := range entries {
			got = append(got, entry.ID+" "+entry.Pin.SaltText())
		}
		if diff := cmp.Diff([]string{"web1 " + fingerprint}, got); diff != "" || err != nil {
			t.Errorf("%q: %v\n%s", list, err, diff)
		}
	}
}

func TestAnIDMayLookLikeAFingerprint(t *testing.T) {
	const machineID = "0123456789abcdef0123456789abcdef"
	if entries, err := parse(machineID + ",PAIRS"); err != nil || entries[0].ID != machineID {
		t.Errorf("got %v, %v", entries, err)
	}
}

func TestNoLineIsPassedOverInSilence(t *testing.T) {
	for list, want := range map[string]string{
		"":                                   "it is empty",
		"web1\nweb2,PAIRS":                   "line 1",
		"web1,\nweb2,PAIRS":                  "line 1",
		"web1,27:1a:a7:39\nid,fingerprint\n": "line 1",
		"id,fingerprint\nweb1,\nweb2,PAIRS":  "line 2",
		"web1,PAIRS\nweb2":                   "line 2",
		"web1,PAIRS\nweb2,PAIRS:00":          "line 2",
		"id,fingerprint\n,PAIRS":             "the id is empty",
		"../master.pub,PAIRS":                "starts with a dot",
		"web\u200b1,PAIRS":                   "invisible",
		"4,web1,PAIRS":                       "Add a header",
		"web1,PAIRS,DIGITS":                  "Add a header",
	} {
		if _, err := parse(list); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", list, err, want)
		}
	}
}

func FuzzParseList(f *testing.F) {
	f.Add([]byte("id,fingerprint\n\"web1\"," + fingerprint + "\nweb2 (SHA256) " + fingerprint))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := ParseList(data)
		for _, entry := range entries {
			if err == nil && CheckID(entry.ID) != nil {
				t.Errorf("it let the id %q through", entry.ID)
			}
		}
	})
}
