//go:build linux

package main

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"math/big"
	"os"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/text/pemfile"
)

// bareKeyFile has the CA's key for the reference, which is to do nothing but sign.
const bareKeyFile = "key.der"

func renewalRow(n int) row {
	self, err := os.Executable()
	must(err)
	// Each round asks for ten more days, so that all the certificates are signed again.
	const renew = "echo >>rounds; exec nodetrust pki renew --root . --expiring --expires-in 9000d " +
		"--valid-for $((100 + 10 * $(wc -l <rounds)))d"
	agents := dataset{"agents", n}
	return row{fmt.Sprintf("ratio: pki renew of %d agents, to their signatures", n), "1.5x",
		command(agents, 0, "sh -c", renew),
		timed{in: agents, args: []string{self, generateWord, "signatures", fmt.Sprint(n)}}}
}

// writeAgents makes a CA with a key of Puppet's usual size, and n certificates that end soon.
func writeAgents(n int) {
	key, err := rsa.GenerateKey(rand.Reader, 4096)
	must(err)
	now := time.Now()
	issue := func(template, issuer *x509.Certificate) []byte {
		der, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), key)
		must(err)
		return pemfile.Encode(pemfile.Certificate, der)
	}
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Puppet CA"}, SerialNumber: big.NewInt(1), SubjectKeyId: []byte{1},
		NotBefore: now, NotAfter: now.AddDate(15, 0, 0), IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	list := &x509.RevocationList{Number: big.NewInt(0), ThisUpdate: now, NextUpdate: ca.NotAfter}
	crl, err := x509.CreateRevocationList(rand.Reader, list, ca, key)
	must(err)
	write(issue(ca, ca), caDir, "ca_crt.pem")
	write(pemfile.Encode(pemfile.CRL, crl), caDir, "ca_crl.pem")
	write(pemfile.Encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)), caDir, "ca_key.pem")
	write(x509.MarshalPKCS1PrivateKey(key), bareKeyFile)
	write(nil, caDir, "inventory.txt")
	write([]byte("[main]\ncertname = ca\n"), "etc/puppetlabs/puppet/puppet.conf")
	parallel.Each(n, func(i int) {
		agent := &x509.Certificate{
			Subject: pkix.Name{CommonName: fmt.Sprint("node", i)}, SerialNumber: big.NewInt(int64(2 + i)),
			NotBefore: now, NotAfter: now.AddDate(0, 0, 9),
		}
		write(issue(agent, ca), caDir, "signed", agent.Subject.CommonName+".pem")
	})
}

func signOnEveryCore(n int) {
	der, err := os.ReadFile(bareKeyFile)
	must(err)
	key, err := x509.ParsePKCS1PrivateKey(der)
	must(err)
	parallel.Each(n, func(i int) {
		digest := sha256.Sum256(fmt.Append(nil, i))
		_, err := key.Sign(rand.Reader, digest[:], crypto.SHA256)
		must(err)
	})
}
