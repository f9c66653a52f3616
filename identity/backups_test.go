package identity

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

// holders are the files and vault entries that have a key.
func holders(t *testing.T, m *machine.Machine, key string) (names []string) {
	disk := snapshot(t, m)
	if m.Vault != nil {
		for _, c := range must(m.Vault.List())(t) {
			disk[c.Target], _ = decodeBlob(c.Blob)
		}
	}
	return where(slices.Sorted(maps.Keys(disk)), func(name string) bool { return strings.Contains(disk[name], key) })
}

func TestACloneKeepsNoKeyOfItsImage(t *testing.T) {
	server := conjurtest.New(t)
	image := Identity{oldNode.Login, server.Rotate(oldNode.Login)}
	verifying, forcing := waitingFor(server), optionsFor(server)
	forcing.Force = true
	for _, o := range []Options{verifying, forcing} {
		eachLayout(t, server.URL, func(t *testing.T, m *machine.Machine) {
			must(Save(m, Options{}, image))(t)
			must(Enroll(t.Context(), m, o, node.Login, validToken))(t)
			equal(t, "what has the image's key", nil, holders(t, m, image.Key))
		})
	}
	t.Run("conjur-api-go's pair", func(t *testing.T) {
		m, _ := windows(t, pair(server.URL+"/authn", image)...)
		o := verifying
		o.Clients = clients(t, "conjur-api-go")
		must(Enroll(t.Context(), m, o, node.Login, validToken))(t)
		equal(t, "what has the image's key", nil, holders(t, m, image.Key))
	})
	t.Run("a clone that has its own key already", func(t *testing.T) {
		m := machinetest.Linux(t, files{netrcFile: block(server.URL+"/authn", image)})
		must(Save(m, optionsFor(server), Identity{node.Login, server.Rotate(node.Login)}))(t)
		must(Enroll(t.Context(), m, verifying, node.Login, noToken))(t)
		equal(t, "what has the image's key", nil, holders(t, m, image.Key))
		holdsWorkingKey(t, m, server)
	})
	t.Run("not until the new key works", func(t *testing.T) {
		m := machinetest.Linux(t, files{netrcFile: block(server.URL+"/authn", image)})
		o := verifying
		o.Account, o.Wait = "other", 0
		_, err := Enroll(t.Context(), m, o, node.Login, validToken)
		equal(t, "the error", "identity.rejected", class(err))
		equal(t, "copies of the image's key", 1, len(holders(t, m, image.Key)))
	})
}

func TestAKeyThatIsKeptInMemoryStaysThere(t *testing.T) {
	machinetest.NeedUnix(t)
	const earlierKey = "1keythatanearlierreleasebackedup"
	m := machinetest.Linux(t, files{
		confFile: conf, netrcFile: "-> /dev/shm/id", "dev/shm/id": block(exampleURL+"/authn", oldNode),
		"etc/nodetrust-backup/conjur.identity.0123456789ab.bak": block(exampleURL+"/authn",
			Identity{node.Login, earlierKey}),
	})
	must(Save(m, Options{}, node))(t)
	if kept := holders(t, m, oldNode.Key); len(kept) != 1 || !strings.HasPrefix(kept[0], "dev/shm/") {
		t.Errorf("the old key is in %v", kept)
	}
	equal(t, "warnings", 3, len(Remaining(m)))
	must(Delete(m, Options{}))(t)
	equal(t, "what has an old key", nil, append(holders(t, m, oldNode.Key), holders(t, m, earlierKey)...))
}

func TestRemainingNamesBackupsAndRecoveryFiles(t *testing.T) {
	const backup, recovery = "etc/nodetrust-backup/conjur.identity.0123456789ab.bak", "var/tmp/nodetrust-recovery-a.key"
	found := Remaining(machinetest.Linux(t, files{backup: block(exampleURL+"/authn", node), recovery: node.Key}))
	equal(t, "subjects", []string{"/" + backup, "/" + recovery}, []string{found[0].Subject, found[1].Subject})
	equal(t, "advice", "nodetrust identity delete --url "+exampleURL+" --store netrc --netrc "+netrcPath,
		commandOf(found[0].Remedy))

	m, _ := windows(t, credential("nodetrust-backup:"+exampleURL+"/authn", node))
	finds(t, Remaining(m), string(finding.IdentityRemains))
}
