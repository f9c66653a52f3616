package repair

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

const pinFile = "etc/salt/minion.d/pin.conf"

// pinnedMinion has cached the key "b", and has settings with the pin in the place of each "PIN".
func pinnedMinion(t *testing.T, settings, pin string) machinetest.Files {
	return with(minion(t, "web1", "a"), machinetest.Files{
		minionDir + "minion_master.pub": key(t, "b-lf.pub"), pinFile: strings.ReplaceAll(settings, "PIN", pin),
	})
}

func TestOnlyTheValueOfMasterFingerIsChanged(t *testing.T) {
	confirmed := fingerprintOf(t, key(t, "b-lf.pub"))
	right, wrong := confirmed.Fingerprints[0].Text, strings.Repeat("ab:", 31)+"ab"
	for _, settings := range []string{
		"master_finger: PIN", "a: 1\r\n\r\n'master_finger' :  \"PIN\"   # ours \r\n", "\ufeffmaster_finger: 'PIN'\n",
		"a: 1\rmaster_finger: PIN\r", "master_finger:\n  PIN\n", "{a: " + wrong + ", master_finger: PIN}\n",
		"# master_finger: " + wrong + "\nmaster_finger: PIN # was " + wrong + "\n",
	} {
		for pin, q := range map[string]inquiry.Inquiry{wrong: confirmed, strings.ToUpper(right): {}} {
			m := machinetest.Linux(t, pinnedMinion(t, settings, pin))
			before := tree(t, m)
			left := errorsIn(repairSalt(t, m, q).Findings)
			got, want := content(t, m, pinFile), strings.ReplaceAll(settings, "PIN", right)
			if got != want || left != nil {
				t.Errorf("the settings are %q, want %q. It leaves %v", got, want, left)
			}
			mustUndo(t, m, UndoOptions{})
			wantTree(t, m, before)
		}
	}
	for settings, q := range map[string]inquiry.Inquiry{
		"master_finger: PIN\n": fingerprintOf(t, key(t, "a-lf.pub")), "a: &pin PIN\nmaster_finger: *pin\n": confirmed,
	} {
		m := machinetest.Linux(t, pinnedMinion(t, settings, wrong))
		if o := repairSalt(t, m, q); len(o.Changes) > 0 || !o.Findings.Has(finding.SaltMasterFingerMismatch) {
			t.Errorf("with %q, it changes %v, and finds %v", settings, o.Changes, o.Findings)
		}
	}
}

func TestASettingThatPuppetWouldPutBackIsLeftToIt(t *testing.T) {
	const path = `"/` + pinFile + `"`
	for resource, isLeft := range map[[3]string]bool{
		{"File", path, `"content": "x"`}:                                                      true,
		{"File", `"pin"`, `"path": ` + path + `, "source": "puppet:///x"`}:                    true,
		{"File", `"/etc/salt"`, `"recurse": true, "source": "puppet:///x"`}:                   true,
		{"File_line", `"pin"`, `"path": ` + path + `, "line": "master_finger: x"`}:            true,
		{"Concat_file", `"pin"`, `"path": ` + path}:                                           true,
		{"Exec", `"pin"`, `"command": "sed -i s/master_finger.*/x/ /etc/salt/minion.d/pin*"`}: true,
		{"File", path, `"mode": "0644"`}:                                                      false,
		{"File", path, `"content": "x", "replace": false`}:                                    false,
		{"File", path, `"content": "x", "noop": true`}:                                        false,
		{"File", `"/etc/salt"`, `"recurse": true, "owner": "root"`}:                           false,
		{"File_line", `"other"`, `"path": ` + path + `, "line": "timeout: 5"`}:                false,
	} {
		q := fingerprintOf(t, key(t, "b-lf.pub"))
		m := machinetest.Linux(t, with(pinnedMinion(t, "master_finger: PIN\n", strings.Repeat("ab:", 31)+"ab"),
			machinetest.Files{
				"etc/puppetlabs/puppet/puppet.conf": "certname = web1\n",
				"opt/puppetlabs/puppet/cache/client_data/catalog/web1.json": fmt.Sprintf(
					`{"name": "web1", "resources": [{"type": %q, "title": %s, "parameters": {%s}}]}`,
					resource[0], resource[1], resource[2]),
			}))
		o := repairSalt(t, m, q)
		left := o.Findings.With(finding.SaltMasterFingerMismatch)
		if (len(o.Changes) == 0) != isLeft || isLeft && !strings.Contains(left[0].Fix, "change "+resource[0]+"[") {
			t.Errorf("with %v, it changes %v, and finds %v", resource, o.Changes, o.Findings)
		}
	}
}
