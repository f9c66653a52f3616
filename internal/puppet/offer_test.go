package puppet

import (
	"net/http"
	"testing"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetapi"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
)

// Whatever a server sends, only what a trusted key has signed gets into an agent's files.
func FuzzWhatACASends(f *testing.F) {
	ca, stranger := puppettest.NewCA(f), puppettest.NewCA(f)
	host := ca.Issue("web1")
	held := newChain(parseCertificates("", []byte(ca.Bundle())), parseCRLs("", []byte(ca.CRLs(puppettest.Expired))))
	f.Add(ca.Bundle(), ca.CRLs(puppettest.Valid, host), host.PEM(), ca.Request(host))
	f.Add(stranger.Bundle(), stranger.CRLs(puppettest.Valid), "", host.KeyPEM())
	f.Add(machinetest.ReadFixture(f, "puppet/cadir/healthy/ca_crt.pem"),
		machinetest.ReadFixture(f, "puppet/cadir/healthy/ca_crl.pem"), "Not Found", "{}")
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
			machinetest.Must(t, c.CheckSignatureFrom(ca.Root.Certificate))
		}
		fresh, _ := held.withFreshCRLs(o.crls.items)
		for _, list := range fresh.crls.items {
			if _, isSigned := list.signerAmong(held.cas.items); !isSigned {
				t.Errorf("the CRL of %s was taken", list.issuer())
			}
		}
	})
}
