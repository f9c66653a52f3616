package plan

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

func locking(dir string, build Builder) Builder {
	return func(p *Plan) error {
		p.Lock(dir)
		return build(p)
	}
}

func run(m *machine.Machine, lockDir string, build Builder) ([]Change, error) {
	return Run(m, Mode{}, locking(lockDir, build))
}

func write(m *machine.Machine, path string, content machine.Content) ([]Change, error) {
	return run(m, m.Dir(path), func(p *Plan) error { return p.Write(path, content, "") })
}

func TestRunsAtOnceLoseNoUpdate(t *testing.T) {
	m := machinetest.Linux(t, nil)
	var runs sync.WaitGroup
	for i := range 16 {
		runs.Go(func() {
			_, err := run(m, "/a/b", func(p *Plan) error {
				data, _ := m.ReadFile("/a/b/letters", limit.Key)
				data = append(data, 'a'+byte(i))
				slices.Sort(data)
				return p.Write("/a/b/letters", machine.Content{Data: data}, "")
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	runs.Wait()
	if diff := cmp.Diff(machinetest.Files{"a/b/letters": "abcdefghijklmnop"},
		machinetest.Snapshot(t, machinetest.Root(m))); diff != "" {
		t.Error(diff)
	}
}

func TestASecretKeepsItsOwnerAndGroupAccess(t *testing.T) {
	machinetest.NeedRoot(t)
	m := machinetest.Linux(t, machinetest.Files{"netrc": "old", "link": "-> netrc"})
	machinetest.Must(t, os.Chown(m.CallerPath("/netrc"), 700, 701))
	_, err := write(m, "/link", machine.Content{Data: []byte("new"), Secret: true})
	machinetest.Must(t, err)
	if info, _ := m.Stat("/netrc"); info.Mode != 0o640 || info.Owner != (machine.Owner{UID: 700, GID: 701}) {
		t.Errorf("%+v", info)
	}
	if diff := cmp.Diff(machinetest.Files{"netrc": "new", "link": "-> netrc"},
		machinetest.Snapshot(t, machinetest.Root(m))); diff != "" {
		t.Error(diff)
	}
}

func TestALinkThatAServiceCouldPlantIsNotWrittenThrough(t *testing.T) {
	machinetest.NeedRoot(t)
	disk := machinetest.Files{"etc/shadow": "hashes", "pki/key": "-> /etc/shadow", "pki/dir": "-> /etc"}
	m := machinetest.Linux(t, disk)
	machinetest.Must(t, os.Chown(m.CallerPath("/pki"), 700, 700))
	for _, path := range []string{"/pki/key", "/pki/dir/shadow", "/pki/dir/new"} {
		_, err := write(m, path, machine.Content{Data: []byte("key")})
		if _, refused := finding.Refusal(err); !refused {
			t.Errorf("%s: %v", path, err)
		}
	}
	if diff := cmp.Diff(disk, machinetest.Snapshot(t, machinetest.Root(m))); diff != "" {
		t.Error(diff)
	}
}

// A backup is a stored format: the original's bytes, under its name and the start of their SHA-256.
func TestABackupIsAPrivateCopy(t *testing.T) {
	m := machinetest.Linux(t, machinetest.Files{"pki/web1.example": "abc"})
	for _, want := range []int{2, 0} {
		changes, err := run(m, "/pki", func(p *Plan) error { return p.BackUp("/pki/web1.example", "/pki") })
		if err != nil || len(changes) != want {
			t.Fatalf("%v, %v; want %d changes", changes, err, want)
		}
	}
	const name = "web1.example.ba7816bf8f01.bak"
	data, err := m.ReadFile("/pki/nodetrust-backup/"+name, limit.Key)
	if info, _ := m.Stat("/pki/nodetrust-backup/" + name); err != nil || string(data) != "abc" ||
		info.Mode&0o077 != 0 || OriginalName(name) != "web1.example" {
		t.Errorf("%q, %v, %+v", data, err, info)
	}
}

func TestAFailureOnAnotherRunsHalfDoneWorkIsNotFinal(t *testing.T) {
	m := machinetest.Linux(t, machinetest.Files{"a/old": ""})
	unlock, err := m.Lock("/a")
	machinetest.Must(t, err)
	var other sync.WaitGroup
	defer other.Wait()
	finishOtherRun := sync.OnceFunc(func() {
		other.Go(func() {
			defer unlock()
			time.Sleep(50 * time.Millisecond)
			if err := os.WriteFile(m.CallerPath("/a/new"), nil, 0o600); err != nil {
				t.Error(err)
			}
		})
	})
	_, err = run(m, "/a", func(*Plan) error {
		defer finishOtherRun()
		_, err := m.Stat("/a/new")
		return err
	})
	machinetest.Must(t, err)
}

func TestABatchThatFailsReportsJustTheFilesThatItWrote(t *testing.T) {
	m := machinetest.Linux(t, machinetest.Files{"d/kept": ""})
	lock, err := Hold(m, Mode{}, "/d")
	machinetest.Must(t, err)
	defer lock.Release()
	carryOut, err := lock.Prepare(func(p *Plan) error {
		return p.Batch(func() error {
			for i := range 10 * manyWrites {
				machinetest.Must(t, p.Write(fmt.Sprint("/d/", i), machine.Content{Data: fmt.Append(nil, i)}, ""))
			}
			return nil
		})
	})
	machinetest.Must(t, err)
	machinetest.Must(t, m.MakeDir("/d/50", 0o755, nil))
	if err := carryOut(); err == nil {
		t.Fatal("a directory was replaced")
	}
	want := machinetest.Files{}
	for _, s := range lock.Done {
		want[s.Target.Path[1:]] = m.Base(s.Target.Path)
	}
	lock.Release()
	machinetest.Must(t, m.Remove("/d/50"))
	machinetest.Must(t, m.Remove("/d/kept"))
	if diff := cmp.Diff(want, machinetest.Snapshot(t, machinetest.Root(m))); diff != "" || len(want) == 0 {
		t.Errorf("of %d reported files: %s", len(want), diff)
	}
}
