package pki

import (
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

// What Salt printed for the fixture keys.
const (
	fingerprintA     = "27:1a:a7:39:b4:9e:08:1e:c3:b7:f3:a7:53:5c:f4:cc:1a:d4:b8:d2:ba:ce:d6:de:90:d6:4b:74:30:27:9d:70"
	fingerprintACRLF = "21:e3:7d:d5:c9:7a:1c:00:70:53:d5:3c:7c:1f:4f:aa:a9:d1:2b:db:de:96:24:b6:c2:2c:41:8a:aa:bd:c7:63"
	fingerprintAMD5  = "a6:f5:19:f1:5c:91:73:a4:14:14:6f:55:d1:a3:85:1d"
	fingerprintB     = "de:09:31:73:7f:14:0e:03:4e:31:78:6e:48:cc:2b:e9:9b:9b:58:9f:9d:46:8c:5f:38:45:e6:54:98:3a:5a:7b"
	plainA           = "@a-no-final-newline.pub"
	privateA         = "@a-private-pkcs1.pem"
	privateB         = "@b-private-pkcs1.pem"
)

// under puts files below a directory. Content that starts with @ names a fixture key.
func under(t testing.TB, dir string, names files) files {
	t.Helper()
	disk := files{}
	for name, content := range names {
		if fixture, ok := strings.CutPrefix(content, "@"); ok {
			content = machinetest.ReadFixture(t, "keys/"+fixture)
		}
		if rooted, ok := strings.CutPrefix(name, "/"); ok {
			disk[rooted] = content
		} else {
			disk[dir+"/"+name] = content
		}
	}
	return disk
}

type auditCase struct {
	files   files
	version string
	// want is each fault as "severity id", and says is a part of a message.
	want, says string
}

func runAuditCases(t *testing.T, dir string, cases map[string]auditCase) {
	for name, tt := range cases {
		t.Run(name, func(t *testing.T) {
			if strings.Contains(name, "control") {
				machinetest.NeedUnix(t)
			}
			report, err := Audit(machinetest.Linux(t, under(t, dir, tt.files)), AuditOptions{SaltVersion: tt.version})
			machinetest.Must(t, err)
			testrig.CheckRemedies(t, report.Findings)
			var got, messages []string
			for _, f := range report.Findings.Sorted() {
				if messages = append(messages, f.Message); f.Severity != finding.Info {
					got = append(got, string(f.Severity)+" "+string(f.ID))
				}
			}
			if strings.Join(got, ", ") != tt.want || !strings.Contains(strings.Join(messages, "\n"), tt.says) {
				t.Errorf("found %v\nwant %q, saying %q", report.Findings, tt.want, tt.says)
			}
		})
	}
}

func TestMasterAudit(t *testing.T) {
	crlf := files{"minions/web1": "@a-lf.pub", "minions_denied/web1": "@a-crlf.pub"}
	runAuditCases(t, "etc/salt/pki/master", map[string]auditCase{
		"healthy": {
			files: files{
				"minions/web1": "@a-lf.pub", "minions/.key_cache": "x", "minions/dir/": "", "minions_autosign/x": "",
				"master.pem": privateB,
			},
		},
		"CRLF on 3004":   {crlf, "3004", "error salt.denied.same-key", "denied key has CRLF line ends"},
		"CRLF on 3006.8": {crlf, "3006.8", "warning salt.denied.same-key", "only a leftover"},
		"newline on 3006.7": {
			files{"minions/a": "@a-lf.pub", "minions_denied/a": "@a-lf.pub"}, "3006.7", "error salt.denied.same-key",
			"",
		},
		"pending is exact": {
			files{"minions_pre/a": "@a-lf.pub", "minions_denied/a": plainA}, "3004", "error salt.denied.same-key",
			"final newline",
		},
		"two keys": {
			files{"minions/w": "@issue-c-salt-minion.pub", "minions_denied/w": "@issue-programdata-minion.pub"}, "",
			"error salt.denied.other-key", "f1:7b:01",
		},
		"clones": {
			files{"minions/a": "@a-lf.pub", "minions/b": plainA, "minions_pre/c": plainA, "minions/d": "@b-lf.pub"},
			"", "warning salt.key.shared", "a, b and c",
		},
		"two empty files": {
			files{"minions/a": "", "minions/b": ""}, "", "error salt.key.unreadable, error salt.key.unreadable",
			"empty",
		},
		"UTF-16":          {files{"minions/a": "@a-utf16le.pub"}, "", "error salt.key.unreadable", "hang"},
		"a BOM on 3006.0": {files{"minions/a": "@a-utf8-bom.pub"}, "3006.0", "error salt.key.unreadable", "BOM"},
		"a BOM on 3006.9": {files{"minions/a": "@a-utf8-bom.pub"}, "3006.9", "warning salt.key.text", "BOM"},
		"not RSA":         {files{"minions/a": "@ed25519.pub"}, "", "error salt.key.unreadable", "RSA"},
		"too large": {
			files{"minions/a": strings.Repeat("x", 1<<20+1)}, "", "error salt.key.unreadable", "1 MiB",
		},
		"a BOM in the id":    {files{"minions/\ufeffa": plainA}, "", "error salt.id.invalid", `\ufeffa`},
		"a control in an id": {files{"minions/a\x1b": plainA}, "", "error salt.id.invalid", "control"},
		"a dot id":           {files{"minions/.a": plainA}, "", "error salt.id.invalid", "does not list"},
		"also rejected": {
			files{"minions/a": plainA, "minions_rejected/a": plainA}, "", "error salt.state.conflict",
			"rejection takes priority",
		},
		"a link loop": {files{"minions/a": "-> a"}, "", "error salt.key.unreadable", "loop"},
		"a link on 3008": {
			files{"minions/a": "-> ../k", "k": plainA}, "3008", "error salt.key.unreadable", "3008 and later ignore",
		},
		"a link on 3006": {files{"minions/a": "-> /etc/salt/pki/master/k", "k": plainA}, "3006", "", ""},
		"another driver": {
			files{"/etc/salt/master": "keys.cache_driver: sqlalchemy"}, "", "warning check.incomplete", "sqlalchemy",
		},
		"a cluster": {
			files{"/etc/salt/master": "cluster_id: c\ncluster_pki_dir: /c", "/c/minions/a": ""}, "",
			"error salt.key.unreadable", "",
		},
		"its own pair": {files{"master.pem": privateB, "master.pub": plainA}, "", "error salt.pair.mismatch", ""},
	})
}

func TestMinionAudit(t *testing.T) {
	with := func(more files) files {
		for name, content := range (files{"minion.pem": privateA, "minion.pub": plainA}) {
			if _, ok := more[name]; !ok {
				more[name] = content
			}
		}
		return more
	}
	pinned := func(pin, masterKey string) files {
		return with(files{"/etc/salt/minion": "master_finger: '" + pin + "'", "minion_master.pub": masterKey})
	}
	const mismatch = "error salt.master-finger.mismatch"
	runAuditCases(t, "etc/salt/pki/minion", map[string]auditCase{
		"healthy":            {files: pinned(fingerprintB, "@b-lf.pub")},
		"no pair yet":        {files{"/etc/salt/minion": ""}, "", "", "no key pair in"},
		"CRLF, master 3004":  {with(files{"minion.pub": "@a-crlf.pub"}), "3004", "error salt.key.text", "CRLF"},
		"CRLF, any master":   {with(files{"minion.pub": "@a-crlf.pub"}), "", "warning salt.key.text", "before 3006.8"},
		"a final newline":    {with(files{"minion.pub": "@a-lf.pub"}), "", "warning salt.key.text", "3006.7"},
		"newline, and 3004":  {with(files{"minion.pub": "@a-lf.pub"}), "3004", "", ""},
		"a CRLF private key": {with(files{"minion.pem": "@a-private-pkcs1-crlf.pem"}), "3004", "", ""},
		"a BOM on that key": {
			with(files{"minion.pem": "@a-private-pkcs1-utf8-bom.pem"}), "", "error salt.key.unreadable", "BOM",
		},
		"an encrypted key": {
			with(files{"minion.pem": "@a-private-encrypted-pkcs8.pem"}), "", "error salt.key.unreadable", "encrypted",
		},
		"another's .pub": {with(files{"minion.pem": privateB}), "", "error salt.pair.mismatch", fingerprintB},
		"no .pub":        {files{"minion.pem": privateA}, "", "error salt.pair.incomplete", "does not recreate"},
		"no .pem":        {files{"minion.pub": plainA}, "", "error salt.pair.incomplete", "overwrite"},
		"half a stray pair": {
			with(files{"/usr/local/etc/salt/pki/minion/minion.pub": "@b-lf.pub"}), "", "error salt.pki.split",
			fingerprintB,
		},
		"a copy is no split": {with(files{"/var/lib/salt/pki/minion/minion.pub": "@a-crlf.pub"}), "", "", ""},
		"a BOM in minion_id": {
			with(files{"/etc/salt/minion_id": "\ufeffweb1\r\n"}), "", "error salt.id.invalid", "BOM",
		},
		"empty master key": {with(files{"minion_master.pub": ""}), "", "error salt.master-key.invalid", "empty"},
		"BOM in master key": {
			with(files{"minion_master.pub": "@a-utf8-bom.pub"}), "", "error salt.master-key.invalid", "BOM",
		},
		"CRLF master key":    {pinned(fingerprintA, "@a-crlf.pub"), "3006.0", "", ""},
		"the same on 3004":   {pinned(fingerprintA, "@a-crlf.pub"), "3004", mismatch, "CRLF"},
		"pin from CRLF":      {pinned(fingerprintACRLF, "@a-lf.pub"), "", mismatch, "CRLF"},
		"pin in upper case":  {pinned(strings.ToUpper(fingerprintA), "@a-lf.pub"), "", mismatch, "upper case"},
		"pin in MD5":         {pinned(fingerprintAMD5, "@a-lf.pub"), "", mismatch, "md5"},
		"pin of another key": {pinned(fingerprintB, "@a-lf.pub"), "", mismatch, "a different key"},
		"MD5 and no key yet": {
			with(files{"/etc/salt/minion": "master_finger: " + fingerprintAMD5}), "", mismatch, "hash_type",
		},
		"a syndic's own file": {
			with(files{"/etc/salt/master": "syndic_master: 127.0.0.1\nsyndic_finger: " + fingerprintB,
				"syndic_master.pub": plainA}), "", mismatch, "syndic_finger",
		},
	})
}

const programData = "ProgramData/Salt Project/Salt/conf/"

func TestTheTwoDirectoryMinion(t *testing.T) {
	disk := under(t, "salt/conf", files{
		"minion":                     "root_dir: c:\\salt\npki_dir: /conf/pki/minion\n",
		"pki/minion/minion.pub":      "@issue-c-salt-minion.pub",
		"/" + programData + "minion": "", "/" + programData + "pki/minion/minion.pub": "@issue-programdata-minion.pub",
	})
	running := machinetest.Windows(t, disk)
	machinetest.Must(t, running.Registry.Set(saltversion.RegistryKey(running),
		machine.RegistryValue{Name: "root_dir", Text: `%ProgramData%\Salt Project\Salt`}))
	for why, m := range map[string]*machine.Machine{"registry's root_dir": running,
		"a guess": machinetest.Mount(t, machinetest.Disk(t, disk), "")} {
		dirs, findings, err := Locate(m, Scope{})
		machinetest.Must(t, err)
		wantFindings(t, findings, finding.SaltSplit)
		if len(dirs) != 2 || !dirs[0].Active || dirs[1].Active || !strings.Contains(dirs[0].Reason, why) ||
			!strings.HasPrefix(dirs[0].Fingerprint, "f1:7b:01") || !strings.HasPrefix(dirs[1].Fingerprint, "b3:84:5e") {
			t.Errorf("%+v", dirs)
		}
	}
}

func TestTheFixForASplitChoosesOnlyOnEvidence(t *testing.T) {
	for extra, want := range map[string]string{
		"/" + programData + "minion":   fingerprintA, // the installer's root is active, and has never signed in
		"pki/minion/minion_master.pub": fingerprintA, // C:\salt is active, and has signed in
		"minion":                       finding.FingerprintPlaceholder,
	} {
		disk := under(t, "salt/conf", files{
			"pki/minion/minion.pem": privateA, "pki/minion/minion.pub": plainA, extra: "",
			"/" + programData + "pki/minion/minion.pem": privateB,
			"/" + programData + "pki/minion/minion.pub": "@b-lf.pub",
		})
		_, findings, err := Locate(machinetest.Mount(t, machinetest.Disk(t, disk), ""), Scope{})
		if splits := findings.With(finding.SaltSplit); err != nil || len(splits) != 1 ||
			!strings.Contains(splits[0].Fix, want) {
			t.Errorf("with %s: %v, %v; want %s", extra, findings, err, want)
		}
	}
}
