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

func generate(dir string) {
	write(nil, dir, "empty", "etc", "passwd")
	for size, scale := range map[string]int{"small": 1, "large": 10} {
		for i := range 10_000 * scale {
			write(publicKey(), dir, size, "keys", keyStore, fmt.Sprint("minion", i))
		}
		for i := range 1_000 * scale {
			write(publicKey(), dir, size, "cache", keyStore, fmt.Sprint("minion", i))
			write(minionData(i), dir, size, "cache", minionCache, fmt.Sprint("minion", i), "data.p")
		}
		write(catalog(5_000*scale), dir, size, "catalog.json")
		write(agentLog(50_000*scale), dir, size, "agent.log")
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

// minionData is about 4 KB, with the grains that the benchmark asks for last.
func minionData(i int) []byte {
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
	for n := range 100 {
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
func catalog(resources int) []byte {
	parts := make([]string, resources)
	for i := range parts {
		parts[i] = fmt.Sprintf(
			`{"type":"File","title":"/srv/app%d/file%d","parameters":{"owner":"app","mode":"0640"}}`, i/10, i)
		if owner := map[bool]string{true: "root", false: "app"}[i%1000 == 0]; i%10 == 0 {
			parts[i] = fmt.Sprintf(
				`{"type":"Exec","title":"own %d","parameters":{"command":"/bin/chown -R %s /srv/app%d"}}`,
				i, owner, i/10)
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
