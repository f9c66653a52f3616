//go:build linux

package main

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log"
	"math/big"
	"os"
	"path/filepath"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
)

const (
	masterFile  = "etc/salt/master"
	caDir       = "etc/puppetlabs/puppetserver/ca"
	sslDir      = "etc/puppetlabs/puppet/ssl"
	keyStore    = "etc/salt/pki/master/minions"
	minionCache = "var/cache/salt/master/minions"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func write(data []byte, path ...string) {
	must(os.MkdirAll(filepath.Dir(filepath.Join(path...)), 0o755))
	must(os.WriteFile(filepath.Join(path...), data, 0o644))
}

// generators make each kind of data in the current directory. n is the number of things, or of bytes.
var generators = map[string]func(n int){
	"keys": func(n int) {
		for i := range n {
			write(publicKey(), keyStore, fmt.Sprint("minion", i))
		}
	},
	"crlf-keys": func(n int) {
		for i := range n {
			write(bytes.ReplaceAll(publicKey(), []byte("\n"), []byte("\r\n")), "minions", fmt.Sprint("minion", i))
		}
	},
	"minions":       func(n int) { writeMinions(n, 100) },
	"large-minions": func(n int) { writeMinions(n, 270) },
	"drop-ins": func(n int) {
		write(nil, masterFile)
		for i := range n {
			write(fmt.Appendf(nil, "external_auth:\n  pam:\n    user%d: [test.ping]\n", i),
				masterFile+".d", fmt.Sprint(i, ".conf"))
		}
	},
	"chowns": func(n int) { write(catalog(n, "/bin/chown -R %s /srv/app%d"), "input") },
	"finds": func(n int) {
		write(catalog(n, "/usr/bin/find /srv -type f -path '/srv/app%[2]d/*' -exec chown %[1]s {} +"), "input")
	},
	"log": func(n int) { write(agentLog(n), "input") },

	"reports":         func(n int) { write(reports(n), "input") },
	"sites":           func(n int) { write(siteReports(n), "input") },
	"faulty-reports":  func(n int) { write(faultyReports(n), "input") },
	"one-report":      func(n int) { write(oneReport(n), "input") },
	"rebuilt-minions": writeRebuiltMinions,

	"master-groups": func(n int) {
		write(filled(n, "nodegroups:\n", "  group%[1]d: L@web%[1]d,db%[1]d,mx\n", ""), masterFile)
	},
	"master-list": func(n int) { write(filled(n, "modules:\n", "- m%d\n", ""), masterFile) },
	"puppet.conf": func(n int) { write(filled(n, "[main]\n", "s%d = 1\n", ""), "etc/puppet/puppet.conf") },
	"policy": func(n int) {
		rule := "- {path: /" + strings.Repeat("directory/", 8) + "%d, owner: 0}\n"
		write(filled(n, "version: 1\nrules:\n", rule, ""), "input")
	},
	"netrc":   func(n int) { write(filled(n, "", "machine h%d login a password b\n", ""), "etc/conjur.identity") },
	"catalog": func(n int) { write(filled(n, `{"resources":[`, fullResource, lastResource), "input") },
	"bare-catalog": func(n int) {
		const resource = `{"type":"File","title":"/%d","parameters":{"owner":"a"}},`
		write(filled(n, `{"resources":[`, resource, lastResource), "input")
	},
	"report": func(n int) { write(filled(n, "host: node1\nresource_statuses:\n", yamlStatus, ""), "input") },
	"json-report": func(n int) {
		write(filled(n, `{"host":"node1","resource_statuses":{`, jsonStatus, `"Stage[main]":{}}}`), "input")
	},
	"peer": func(n int) {
		write(filled(n, peerHead, peerEvidence, "{}]}}"), "input")
		write(nil, "etc/passwd")
	},
	"restored":    writeRestored,
	"denied-keys": writeDenied,
	"crl":         writeCA,
	"agents":      writeAgents,
	"signatures":  signOnEveryCore,
	"inventory": func(n int) {
		const line = "0x%04[1]X 2026-01-01T00:00:00UTC 2031-01-01T00:00:00UTC /CN=node%[1]d\n"
		write(filled(n, "", line, ""), caDir, "inventory.txt")
		write(nil, caDir, "ca_crt.pem")
	},
}

func writeMinions(n, facts int) {
	for i := range n {
		write(publicKey(), keyStore, fmt.Sprint("minion", i))
		write(minionData(i, facts), minionCache, fmt.Sprint("minion", i), "data.p")
	}
}

// publicKey is a random odd modulus: to a reader, as good as a real key.
func publicKey() []byte {
	modulus := make([]byte, 256)
	_, _ = rand.Read(modulus) // it never fails
	modulus[0], modulus[255] = modulus[0]|0x80, modulus[255]|1
	der, err := x509.MarshalPKIXPublicKey(&rsa.PublicKey{N: new(big.Int).SetBytes(modulus), E: 65537})
	must(err)
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
}

// minionData is about 4 KB for a hundred facts, with the grains that the benchmark asks for last.
func minionData(i, facts int) []byte {
	var data struct {
		Grains struct {
			Flags []string          `msgpack:"cpu_flags"`
			Facts map[string]string `msgpack:"facts"`
			Roles []string          `msgpack:"roles"`
			OS    string            `msgpack:"os"`
		} `msgpack:"grains"`
		Pillar map[string]string `msgpack:"pillar"`
	}
	data.Grains.Facts = map[string]string{}
	for n := range facts {
		data.Grains.Flags = append(data.Grains.Flags, fmt.Sprint("flag", n))
		data.Grains.Facts[fmt.Sprint("fact_number_", n)] = fmt.Sprint("value ", n, " of ", i)
	}
	data.Grains.Roles = []string{"base", []string{"web", "db"}[i%2]}
	data.Grains.OS = []string{"Ubuntu", "Rocky", "Windows"}[i%3]
	data.Pillar = map[string]string{"team": []string{"ops", "payments", "search", "data", "desk"}[i%5]}
	packed, err := msgpack.Marshal(data)
	must(err)
	return packed
}

// catalog has nine Files to each Exec, and one Exec in a hundred fights them.
// command is the format of an Exec's command, for an owner and the number of a directory.
func catalog(resources int, command string) []byte {
	parts := make([]string, resources)
	for i := range parts {
		parts[i] = fmt.Sprintf(
			`{"type":"File","title":"/srv/app%d/file%d","parameters":{"owner":"app","mode":"0640"}}`, i/10, i)
		if owner := map[bool]string{true: "root", false: "app"}[i%1000 == 0]; i%10 == 0 {
			parts[i] = fmt.Sprintf(
				`{"type":"Exec","title":"own %d","parameters":{"command":%q}}`,
				i, fmt.Sprintf(command, owner, i/10))
		}
	}
	return []byte(`{"name":"node1.example.test","resources":[` + strings.Join(parts, ",") + `],"edges":[]}`)
}

// agentLog has runs of ten lines, each of which corrects the same file again.
func agentLog(lines int) []byte {
	run := "Info: Applying configuration version '1'\n" +
		"Notice: /Stage[main]/Main/File[/srv/app/conf]/owner: owner changed 'root' to 'app' (corrective)\n" +
		strings.Repeat("Notice: /Stage[main]/Main/Exec[report]/returns: executed successfully\n", 7) +
		"Notice: Applied catalog in 0.10 seconds\n"
	return bytes.Repeat([]byte(run), lines/10)
}
