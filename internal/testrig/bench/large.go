//go:build linux

package main

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/text/pemfile"
)

// filled is at most size bytes: head, as many numbered entries as fit, and tail.
func filled(size int, head, entry, tail string) []byte {
	data := append(make([]byte, 0, size), head...)
	for i := 0; ; i++ {
		next := fmt.Sprintf(entry, i)
		if len(data)+len(next)+len(tail) > size {
			return append(data, tail...)
		}
		data = append(data, next...)
	}
}

// fullResource has 24 values in 1.4 KB, so a catalog of them is near all three of its limits.
var fullResource = `{"type":"File","title":"/srv/app/file%d","tags":["file","class","app","node","default"],` +
	`"file":"/etc/puppetlabs/code/environments/production/modules/app/manifests/init.pp","line":7,` +
	`"exported":false,"parameters":{"ensure":"file","owner":"app","group":"app","mode":"0640","backup":false,` +
	`"force":true,"replace":true,"show_diff":false,"require":"Package[app]","notify":"Service[app]",` +
	`"checksum":"sha256","content":"` + strings.Repeat("setting = value ", 60) + `"}},`

const lastResource = `{"type":"Service","title":"app"}]}`

// A report is at its worst when every resource has changed.
const (
	yamlStatus = `  File[/srv/app/%[1]d]:
    title: "/srv/app/%[1]d"
    file: "/etc/puppetlabs/code/environments/production/modules/app/manifests/init.pp"
    line: 7
    resource: File[/srv/app/%[1]d]
    resource_type: File
    provider_used: posix
    containment_path:
    - Stage[main]
    - App
    - File[/srv/app/%[1]d]
    evaluation_time: 0.000484243
    tags:
    - file
    - class
    time: '2026-01-01T00:00:00.000000000+00:00'
    failed: false
    failed_to_restart: false
    changed: true
    out_of_sync: true
    skipped: false
    change_count: 1
    out_of_sync_count: 1
    events:
    - property: owner
      previous_value: 0
      desired_value: 1000
      message: owner changed 'root' to 'app' (corrective)
      status: success
      time: '2026-01-01T00:00:00.000000000+00:00'
      corrective_change: true
`
	jsonStatus = `"File[/srv/app/%[1]d]":{"title":"/srv/app/%[1]d","resource_type":"File","tags":["file"],` +
		`"file":"/etc/puppetlabs/code/environments/production/modules/app/manifests/init.pp","line":7,` +
		`"resource":"File[/srv/app/%[1]d]","provider_used":"posix","evaluation_time":0.000484243,` +
		`"containment_path":["Stage[main]","App","File[/srv/app]","File[/srv/app/%[1]d]"],` +
		`"time":"2026-01-01T00:00:00.000000000+00:00","failed":false,"failed_to_restart":false,` +
		`"out_of_sync":true,"skipped":false,"change_count":1,"out_of_sync_count":1,"corrective_change":true,` +
		`"changed":true,"events":[{"property":"owner","previous_value":0,"desired_value":1000,` +
		`"message":"owner changed 'root' to 'app' (corrective)","status":"success",` +
		`"time":"2026-01-01T00:00:00.000000000+00:00","corrective_change":true}]},`

	peerHead = `{"schema":1,"command":"doctor","host":"master","result":{"status":"passed",` +
		`"time":"2026-01-01T00:00:00Z","evidence":[`
	peerEvidence = `{"tool":"salt","kind":"accepted","id":"minion%[1]d","fingerprint":"%095[1]d",` +
		`"source":"/etc/salt/pki/master/minions/minion%[1]d"},`
)

// writeCA makes a Puppet CA that has a CRL of at most size bytes in each of its three places.
func writeCA(size int) {
	const entrySize = 30 // 22 bytes of DER, as PEM
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(err)
	now, one := time.Now(), big.NewInt(1)
	ca := &x509.Certificate{
		SerialNumber: one, Subject: pkix.Name{CommonName: "Puppet CA"}, NotBefore: now, NotAfter: now.AddDate(5, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		SubjectKeyId: []byte{1},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key)
	must(err)
	list := &x509.RevocationList{Number: one, ThisUpdate: now, NextUpdate: ca.NotAfter}
	for serial := range int64(size / entrySize) {
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries,
			x509.RevocationListEntry{SerialNumber: big.NewInt(serial + 2), RevocationTime: now})
	}
	crl, err := x509.CreateRevocationList(rand.Reader, list, ca, key)
	must(err)
	for _, path := range []string{sslDir + "/certs/ca.pem", caDir + "/ca_crt.pem"} {
		write(pemfile.Encode(pemfile.Certificate, certificate), path)
	}
	for _, path := range []string{sslDir + "/crl.pem", caDir + "/ca_crl.pem", caDir + "/infra_crl.pem"} {
		write(pemfile.Encode(pemfile.CRL, crl), path)
	}
}
