package fleet_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/fleet"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

type files = machinetest.Files

var now = time.Now().UTC().Truncate(time.Second)

const (
	minionDir = "etc/salt/pki/minion/"
	masterDir = "etc/salt/pki/master/"
)

var pairs sync.Map

// pair returns the two files of the Salt key with that name.
func pair(name string) (private, public string) {
	generate := sync.OnceValues(func() (string, string) {
		key, _ := rsa.GenerateKey(rand.Reader, 1024)
		der, _ := x509.MarshalPKIXPublicKey(key.Public())
		private := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
		public := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
		return string(private), strings.TrimSpace(string(public))
	})
	stored, _ := pairs.LoadOrStore(name, generate)
	return stored.(func() (string, string))()
}

func public(name string) string {
	_, text := pair(name)
	return text
}

func with(base files, more ...files) files {
	merged := maps.Clone(base)
	for _, extra := range more {
		maps.Copy(merged, extra)
	}
	return merged
}

// minion has the id and the key of its own name, and has cached the master key named cached, unless that is empty.
func minion(name, master, cached string) files {
	id, _, _ := strings.Cut(name, ".")
	disk := with(keyed(id), files{"etc/hostname": name, "etc/salt/minion": "id: " + id + "\nmaster: " + master})
	if cached != "" {
		disk[minionDir+"minion_master.pub"] = public(cached)
	}
	return disk
}

func keyed(name string) files {
	private, public := pair(name)
	return files{minionDir + "minion.pem": private, minionDir + "minion.pub": public}
}

// master has the key named key, and has accepted each id with the key of that name.
func master(name, key string, accepted ...string) files {
	private, text := pair(key)
	disk := files{
		"etc/hostname": name, "etc/salt/master": "minion_data_cache: False", masterDir + "master.pem": private,
		masterDir + "master.pub": text,
	}
	for _, id := range accepted {
		disk[masterDir+"minions/"+id] = public(id)
	}
	return disk
}

// examine is the report of doctor --list on a disk.
func examine(t testing.TB, disk files) doctor.Report { return examineWith(t, disk, true) }

func examineWith(t testing.TB, disk files, list bool) doctor.Report {
	t.Helper()
	m := machinetest.Linux(t, disk)
	m.Now = func() time.Time { return now }
	options := doctor.Options{Checks: doctor.Choose([]string{"pki", "identity"}, nil), List: list}
	diagnosis, findings, err := doctor.Examine(t.Context(), m, options)
	machinetest.Must(t, err)
	return doctor.Report{
		Schema: finding.Schema, Command: "doctor", Host: m.Hostname(), Findings: findings, Result: diagnosis,
	}
}

func encode(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

func collect(inputs ...string) (fleet.Summary, error) {
	collector := fleet.NewCollector(fleet.Options{Now: now, ExpiresIn: 90 * 24 * time.Hour})
	for i, input := range inputs {
		if err := collector.Read(fmt.Sprintf("input%d.json", i), strings.NewReader(input)); err != nil {
			return fleet.Summary{}, err
		}
	}
	return collector.Merge()
}

func merge(t testing.TB, inputs ...string) fleet.Summary {
	t.Helper()
	summary, err := collect(inputs...)
	machinetest.Must(t, err)
	testrig.CheckRemedies(t, summary.Findings())
	return summary
}

func mergeDisks(t testing.TB, disks ...files) fleet.Summary {
	t.Helper()
	var reports []string
	for _, disk := range disks {
		reports = append(reports, encode(examine(t, disk)))
	}
	summary := merge(t, reports...)
	slices.Reverse(reports)
	hasCauses(t, merge(t, reports...), causesOf(summary)...)
	return summary
}

func causesOf(summary fleet.Summary) (causes []string) {
	for _, cause := range summary.Causes {
		causes = append(causes, string(cause.ID)+" "+strings.Join(cause.Hosts, " "))
	}
	return causes
}

// hasCauses takes each cause as its id and its hosts.
func hasCauses(t testing.TB, summary fleet.Summary, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, causesOf(summary), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("causes (-want +got):\n%s\n%s", diff, encode(summary.Causes))
	}
}

func hasHosts(t testing.TB, summary fleet.Summary, want ...string) {
	t.Helper()
	var got []string
	for _, host := range summary.Hosts {
		got = append(got, host.Name+" "+string(host.Status))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("hosts (-want +got):\n%s\n%s", diff, encode(summary.Hosts))
	}
}

func says(t testing.TB, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("want %q in %q", want, text)
	}
}
