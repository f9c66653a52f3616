package puppetapi

import (
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestOnlyANewerServerSignsInBulk(t *testing.T) {
	for version, want := range map[string]bool{"7.9.5": false, "8.3.0": false, "8.4.0": true, "9.0": true, "": false} {
		if got := (Reply{Body: []byte(`{"ca":{"service_version":"` + version + `"}}`)}).SignsInBulk(); got != want {
			t.Errorf("%q gives %v", version, got)
		}
	}
}

func FuzzReply(f *testing.F) {
	f.Add([]byte(`{"message":"Not Found: Could not find environment 'nope'","issue_kind":"RUNTIME_ERROR"}`))
	f.Add([]byte("Forbidden request: /puppet/v3/catalog/web2 (method :get).\n"))
	f.Fuzz(func(t *testing.T, body []byte) {
		reply := Reply{Status: http.StatusInternalServerError, Body: body, IsFromPuppet: true}
		if said := reply.Complaint(); strings.Contains(said, "\n") || !utf8.ValidString(said) {
			t.Errorf("the complaint is %q", said)
		}
		reply.SignsInBulk()
	})
}
