package ownership_test

import (
	"os"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

func TestTheClosestRuleWinsAndLimitsAddUp(t *testing.T) {
	d := newDisk(t, machinetest.Files{
		"app/a":        "",
		"app/sub/b":    "",
		"app/sub/own":  "",
		"app/x.secret": "",
		"app/link":     "-> /etc/passwd",
	})
	request := policy(`
- {path: /app, recurse: true, mode: "0664"}
- {path: /app/sub/own, mode: ["0400", "0600"]}
- {path: /app/*.secret, max_mode: "0640"}
- {path: /app/gone, mode: "0600", optional: true}`)
	same(t, []string{
		"set-mode /app from 0755 to 0775", "set-mode /app/a from 0644 to 0664", "set-mode /app/sub from 0755 to 0775",
		"set-mode /app/sub/b from 0644 to 0664", "set-mode /app/sub/own from 0644 to 0600",
		"set-mode /app/x.secret from 0644 to 0640",
	}, d.fixes(request))
	d.checks(request)
}

func TestAPathLimitsAPolicy(t *testing.T) {
	d := newDisk(t, machinetest.Files{"app/a": "", "app/b": ""})
	request := policy("- {path: /app, recurse: true, type: file, mode: 600}\n- {path: /gone, mode: 600}")
	request.Paths = []string{"/app/b"}
	same(t, []string{"set-mode /app/b from 0644 to 0600"}, d.fixes(request))
	request.Paths = nil
	d.checks(request, "ownership.missing /gone", "ownership.mode /app/a")
}

func TestNoKeyIsOpenedToEveryone(t *testing.T) {
	d := newDisk(t, machinetest.Files{
		"app/tls":    privateKey,
		"app/der":    "\x30\x82\x04\xa4\x02\x01\x00\x02",
		"app/notes":  "",
		"closed/key": privateKey,
	})
	for _, path := range []string{"/app/tls", "/app/der", "/app/notes"} {
		d.chmod(path, 0o600)
	}
	d.chmod("/closed", 0o700)
	request := policy("- {path: /app, recurse: true, mode: 644}\n- {path: /closed, mode: 755}")
	same(t, []string{"set-mode /app/notes from 0600 to 0644"},
		d.fixes(request, "ownership.exposed /app/der", "ownership.exposed /app/tls", "ownership.exposed /closed"))
	if changes, _, _ := ownership.Fix(d.Machine, request, ownership.FixOptions{Force: true}); len(changes) > 0 {
		t.Errorf("force did %v", changes)
	}
	same(t, []string{"set-mode /closed from 0700 to 0755", "set-mode /closed/key from 0644 to 0640"},
		d.fixes(policy("- {path: /closed, mode: 755}\n- {path: /closed/key, private: true}")))
}

func TestWhatAServiceAccountPlantsIsLeftAlone(t *testing.T) {
	machinetest.NeedRoot(t)
	d := newDisk(t, machinetest.Files{
		"etc/shadow": "",
		"etc/other":  "",
		"svc/own":    "",
		"svc/tool":   "",
		"svc/link":   "-> /etc/shadow",
		"svc/dir":    "-> /etc",
	})
	machinetest.Must(t, os.Link(d.host("/etc/other"), d.host("/svc/hard")))
	d.chown("/svc", 995, 995)
	d.chmod("/svc/tool", 0o4755)
	d.fixes(policy("- {path: /svc, recurse: true, owner: deploy}"), "change.refused /svc/hard")
	d.fixes(policy("- {path: /svc/link, owner: deploy}\n- {path: /svc/dir/passwd, owner: deploy}"),
		"change.refused /svc/dir/passwd", "change.refused /svc/link")
	for _, path := range []string{"/etc/shadow", "/etc/other", "/etc/passwd"} {
		d.is(path, "root:root 0644")
	}
	d.is("/svc/own", "deploy:root 0644")
	d.is("/svc/tool", "deploy:root 0755")
}

func TestARuleDoesNotCloseTheWayToAnothersFile(t *testing.T) {
	machinetest.NeedRoot(t)
	d := newDisk(t, machinetest.Files{"app/keys/key": ""})
	request := policy("- {path: /app, max_mode: 750, group: deploy}\n- {path: /app/keys/key, readable_by: deploy}\n" +
		"- {path: /app/keys, owner: deploy, mode: 700}")
	d.fixes(request)
	d.checks(request)
}

func TestAModeAndAReaderAreBothMetAsLsShowsThem(t *testing.T) {
	machinetest.NeedRoot(t)
	d := newDisk(t, machinetest.Files{"key": privateKey})
	d.fixes(policy("- {path: /key, mode: 600, readable_by: deploy}"))
	d.is("/key", "deploy:root 0600")
}

const cachedCatalog = "opt/puppetlabs/puppet/cache/client_data/catalog/node1.example.test.json"

func TestAChangeThatPuppetWouldUndoNeedsForce(t *testing.T) {
	const hiera = "/etc/puppetlabs/puppet/hiera.yaml"
	d := newDisk(t, machinetest.Files{
		hiera:         "",
		"other":       "",
		cachedCatalog: machinetest.ReadFixture(t, "puppet/conflicts/01-file-vs-exec-define/catalog.json"),
	})
	request := policy("- {path: " + hiera + ", mode: 640}\n- {path: /other, mode: 600}")
	same(t, nil, d.fixes(request, "ownership.conflict "+hiera))
	changes, findings, err := ownership.Fix(d.Machine, request, ownership.FixOptions{Force: true})
	machinetest.Must(t, err)
	if len(changes) != 2 || findings.Proves("error") ||
		!strings.Contains(findings[0].Message,
			"File["+hiera+"] (/etc/puppet/code/environments/production/manifests/site.pp:11)") {
		t.Errorf("got %v and %v", changes, findings)
	}
	same(t, []string{"set-mode " + hiera + " from 0640 to 0644"}, d.fixes(policy("- {path: "+hiera+", mode: 644}")))
}

func TestAChangeThatPuppetsSettingsUndoGetsAWarning(t *testing.T) {
	const ssldir = "/etc/puppetlabs/puppet/ssl"
	d := newDisk(t, machinetest.Files{ssldir + "/": ""})
	same(t, []string{"set-mode " + ssldir + " from 0755 to 0700"},
		d.fixes(policy("- {path: "+ssldir+", mode: 700}"), "ownership.conflict "+ssldir))
}
