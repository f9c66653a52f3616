package machine

import (
	"strings"
	"testing"
)

func FuzzAccounts(f *testing.F) {
	f.Add("svc:x:900:901::/home/svc:/bin/sh\r\nkeys:x:50:a,svc\n+::::::\n")
	f.Fuzz(func(t *testing.T, table string) {
		for _, r := range parseRecords(passwdTable, []byte(table)) {
			// A number that does not parse must not pass for root's.
			if user, _ := userOf(r, nil); user.UID == 0 && strings.Trim(r[idField], "0") != "" {
				t.Errorf("%q is taken for root", r)
			}
		}
	})
}
