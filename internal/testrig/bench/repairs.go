//go:build linux

package main

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nodetrust/nodetrust/internal/text/pemfile"
)

const (
	saltTrees = "etc/salt/pki var/cache/salt"
	// restoreAsRoot is the outage. It also drops the journal and the ACL entries of the round before.
	restoreAsRoot = "rm -rf var/lib/nodetrust; setfacl -Rb " + saltTrees + "; chown -R 0:0 " + saltTrees
	repairDisk    = "nodetrust repair --root ."
)

func (t timed) after(setUp string) timed {
	t.setUp = setUp
	return t
}

// repairRows need setfacl, and root, since they give files away.
func repairRows() []row {
	restored, huge := dataset{"restored", 20_000}, dataset{"restored", 100_000}
	chown := command(restored, 0, "chown -R 990:990 "+saltTrees).after(restoreAsRoot)
	onHuge := func(name string, exit int, line, setUp string) row {
		r := within(name+" of 100,000 minions restored as root", huge, exit, line)
		r.ours = r.ours.after(setUp)
		return r
	}
	denied := func(n int) timed {
		run := command(dataset{"denied-keys", n}, 0, repairDisk)
		run.consumes = true
		return run
	}
	return []row{
		{"ratio: repair of 20,000 minions restored as root, to chown -R", "12x in CPU",
			command(restored, 0, repairDisk).after(restoreAsRoot), chown},
		{"ratio: undo of that repair, to chown -R", "6x in CPU",
			command(restored, 0, "nodetrust undo --root .").after(restoreAsRoot + "; " + repairDisk), chown},
		tenfold("leftover denied keys repaired", 2_000, denied),
		onHuge("doctor", 1, "nodetrust doctor --root . --json", restoreAsRoot),
		onHuge("repair", 0, repairDisk+" --json", restoreAsRoot),
		onHuge("undo", 0, "nodetrust undo --root . --json", restoreAsRoot+"; "+repairDisk),
	}
}

// writeRestored makes a master that runs as salt, and whose keys and cache belong to the caller.
func writeRestored(n int) {
	write([]byte("root:x:0:0::/root:/bin/sh\nsalt:x:990:990::/opt/saltstack/salt:/bin/false\n"), "etc/passwd")
	write([]byte("root:x:0:\nsalt:x:990:\n"), "etc/group")
	write([]byte("user: salt\n"), masterFile)
	write([]byte("[Service]\nUser=salt\nExecStart=/usr/bin/salt-master\n"), "etc/systemd/system/salt-master.service")
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(err)
	pair := filepath.Join(filepath.Dir(keyStore), "master")
	write(pemfile.Encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)), pair+".pem")
	must(os.Chmod(pair+".pem", 0o400))
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	must(err)
	write(pemfile.Encode("PUBLIC KEY", public), pair+".pub")
	writeMinions(n, 100)
	for i := range n {
		id := fmt.Sprint("minion", i)
		must(os.Chmod(filepath.Join(keyStore, id), 0o600))
		must(os.Chmod(filepath.Join(minionCache, id, "data.p"), 0o600))
		must(os.Chmod(filepath.Join(minionCache, id), 0o700))
	}
}

// writeDenied makes a master on which each minion was once denied, with the key that has been accepted since.
func writeDenied(n int) {
	for i := range n {
		id, key := fmt.Sprint("minion", i), publicKey()
		write(key, keyStore, id)
		write(key, keyStore+"_denied", id)
	}
}
