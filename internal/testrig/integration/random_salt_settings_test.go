//go:build integration

package integration

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/text"
)

func (d dice) saltSetting() string {
	path := d.pick("/srv/pki", "keys", "/etc/salt/pki/other/", "'/a b'", `"\/srv\/x"`, "/x # why")
	if d.oneIn(12) {
		odd := d.pick("pki_dir", "cachedir", "sock_dir", "pidfile", "extension_modules", "autosign_file", "token_dir",
			"root_dir", "syndic_dir", "sqlite_queue_dir", "autosign_grains_dir")
		return odd + ":" + d.pick("", "", " ~", " []")
	}
	if d.oneIn(25) {
		return d.pick("\tuser: salt", "x: *y", "x: [a, b", "# caf\xe9", "- item", "x: a: b", "x: !secret y", "---")
	}
	return d.pick(
		"id: "+d.pick("web1", "Web1.example.test", "007", "1.10", "yes", "'a b'", "web1.", "0x1f"),
		"pki_dir: "+path, "cachedir: "+path, "user: "+d.pick("salt", "root"), "hash_type: "+d.pick("sha256", "sha512"),
		"append_domain: "+d.pick("example.test", "corp"), "minion_id_lowercase: "+d.pick("True", "no"),
		"minion_id_remove_domain: "+d.pick("True", "False", "example.TEST", "test", "other.test"),
		"minion_id_caching: "+d.pick("False", "on"), "append_minionid_config_dirs: [pki_dir, cachedir]",
		"include: "+d.pick("extra.conf", "[extra.conf, missing.conf]", "extra.*"),
		"grains: {roles: [web?, db], motd: café}", "# a comment", "",
	)
}

func (d dice) saltFile(mayInclude bool) string {
	var lines []string
	seen := map[string]bool{"include": !mayInclude}
	for _, line := range several(d, 5, d.saltSetting) {
		name, _, _ := strings.Cut(line, ":")
		if seen[name] && (name == "include" || !d.oneIn(8)) {
			continue
		}
		if seen[name] = true; d.oneIn(40) {
			line = text.BOM + line
		}
		lines = append(lines, line)
	}
	start := d.pick("", "", "", "", text.BOM, "---\n", "%YAML 1.2\n---\n", "# top\n%YAML 1.1\n---\n")
	return strings.ReplaceAll(start+strings.Join(lines, "\n")+d.pick("\n", ""), "\n", d.pick("\n", "\n", "\r\n", "\r"))
}

// saltSettings is what a daemon resolves. Failure is set instead if it cannot start.
type saltSettings struct {
	Failure, ID, User string
	PKIDir            string `json:"pki_dir"`
	CacheDir          string `json:"cachedir"`
	HashType          string `json:"hash_type"`
}

func resolveSaltSettings(t *testing.T, root string, role saltconf.Role) saltSettings {
	configs, err := saltconf.Active(machinetest.Mount(t, root, machine.Linux), role, "")
	if err != nil || len(configs) != 1 {
		t.Fatalf("%d daemons, and %v", len(configs), err)
	}
	c := configs[0]
	if c.Broken {
		return saltSettings{Failure: c.Findings[0].Message}
	}
	return saltSettings{ID: c.ID, User: c.User, PKIDir: c.PKIDir, CacheDir: c.CacheDir, HashType: c.HashType}
}

func TestRandomSettingsAgainstSalt(t *testing.T) {
	t.Parallel()
	const host = "Web9.Example.Test"
	type row struct {
		Root string        `json:"root"`
		Role saltconf.Role `json:"role"`
	}
	d, rows := newDice(t), make([]row, 400)
	for i := range rows {
		role := d.pick("minion", "minion", "minion", "master")
		files := machinetest.Files{"etc/hostname": host, "etc/salt/" + role: d.saltFile(true)}
		for _, name := range []string{role + ".d/a.conf", role + ".d/b.conf", "extra.conf"} {
			if d.oneIn(3) {
				files["etc/salt/"+name] = d.saltFile(false)
			}
		}
		if d.oneIn(3) {
			files["etc/salt/minion_id"] = d.pick("cached", "Cached.example.test\r\n", "localhost", "\n", " x \ny")
		}
		rows[i] = row{machinetest.Disk(t, files), saltconf.Role(role)}
	}
	asked, err := json.Marshal(rows)
	machinetest.Must(t, err)
	eachSaltRelease(t, func(t *testing.T, release saltversion.Version) {
		var answers []saltSettings
		askSalt(t, release, string(asked), &answers, "settings_answers.py", host)
		failures := 0
		for i, row := range rows {
			got, want := resolveSaltSettings(t, row.Root, row.Role), answers[i]
			if got.Failure != "" && want.Failure != "" {
				failures++
			} else if got != want {
				t.Errorf("Salt gives %+v, and nodetrust %+v, for %q", want, got, machinetest.Snapshot(t, row.Root))
			}
		}
		if failures == 0 || failures > len(rows)/2 {
			t.Errorf("%d of %d daemons do not start, so the comparison says little", failures, len(rows))
		}
	})
}
