package puppet

import (
	"net/http"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetapi"
)

// Whatever a server sends, only what a trusted key has signed gets into an agent's files.
func FuzzWhatACASends(f *testing.F) {
	read := func(name string) string { return machinetest.ReadFixture(f, "puppet/"+name) }
	own, ownLists := read("cadir/healthy/ca_crt.pem"), read("cadir/healthy/ca_crl.pem")
	held := newChain(parseCertificates("", []byte(own)), parseCRLs("", []byte(ownLists)))
	f.Add(own, ownLists, read("cadir/healthy/signed/node1.example.test.pem"),
		read("cadir/healthy/requests/new1.example.test.pem"))
	f.Add(read("ssldir/old-ca-consistent/certs/ca.pem"), read("ssldir/old-ca-consistent/crl.pem"), "Not Found", "{}")
	f.Fuzz(func(t *testing.T, bundle, lists, signed, request string) {
		var replies caReplies
		for i, body := range []string{bundle, lists, signed, request} {
			replies[i] = puppetapi.Reply{Status: http.StatusOK, Body: []byte(body)}
		}
		o := replies.decode("ca:8140")
		if o.failure != nil {
			return
		}
		if newChain(o.cas, o.crls).checkPinned(nil, time.Now()) == nil {
			t.Error("a bundle passed with no fingerprint")
		}
		for _, c := range withRenewals(held.cas.items, o.cas.items) {
			machinetest.Must(t, c.CheckSignatureFrom(held.cas.items[1].Certificate))
		}
		fresh, _ := held.withFreshCRLs(o.crls.items)
		for _, list := range fresh.crls.items {
			if _, isSigned := list.signerAmong(held.cas.items); !isSigned {
				t.Errorf("the CRL of %s was taken", list.issuer())
			}
		}
	})
}
