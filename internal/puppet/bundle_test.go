package puppet

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func FuzzParseBundle(f *testing.F) {
	f.Add([]byte(machinetest.ReadFixture(f, "puppet/ssldir/revoked/crl.pem")))
	f.Fuzz(func(t *testing.T, data []byte) {
		lists := parseCRLs("crl.pem", data)
		if len(lists.items) == 0 && lists.damage == nil {
			t.Error("a file with no CRL passed")
		}
		for _, list := range lists.items {
			_ = list.issuer()
		}
	})
}
