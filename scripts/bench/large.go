//go:build linux

package main

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"math/big"
	"strings"
	"time"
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

// revocations is an unsigned CRL of at most size bytes.
func revocations(size int) []byte {
	const entrySize = 30 // 22 bytes of DER, as PEM
	algorithm := pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 1, 11}}
	//nolint:staticcheck // its successor can only be written with a signature
	list := pkix.TBSCertificateList{Version: 1, Signature: algorithm, ThisUpdate: time.Now().UTC()}
	for serial := range int64(size / entrySize) {
		list.RevokedCertificates = append(list.RevokedCertificates,
			pkix.RevokedCertificate{SerialNumber: big.NewInt(serial), RevocationTime: list.ThisUpdate})
	}
	der, err := asn1.Marshal(pkix.CertificateList{TBSCertList: list, SignatureAlgorithm: algorithm})
	must(err)
	return pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: der})
}
