package ownership_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/pki/ownership"
)

type login struct {
	name   string
	uid    uint32
	groups []uint32 // the primary one first
}

var logins = []login{
	{"pe-puppet", 999, []uint32{990}},
	{"deploy", 995, []uint32{995, 500}},
	{"salt", 994, []uint32{994, 500}},
}

func kernelReads(t *rapid.T, d disk, who login, paths []string) map[string]bool {
	return askKernel(t, d, who, paths, func(top int, name string) bool {
		fd, err := unix.Openat(top, name, unix.O_RDONLY, 0)
		if err == nil {
			var stat unix.Stat_t
			// A directory is of use only if a name can be looked up in it.
			err = unix.Fstatat(fd, ".", &stat, 0)
			_ = unix.Close(fd)
		}
		return err == nil || errors.Is(err, unix.ENOTDIR)
	})
}

func kernelWrites(t *rapid.T, d disk, who login, paths []string) map[string]bool {
	return askKernel(t, d, who, paths, func(top int, name string) bool {
		fd, err := unix.Openat(top, name, unix.O_WRONLY, 0)
		if errors.Is(err, unix.EISDIR) {
			return unix.Mkdirat(top, name+"/new", 0o700) == nil &&
				unix.Unlinkat(top, name+"/new", unix.AT_REMOVEDIR) == nil
		}
		return err == nil && unix.Close(fd) == nil
	})
}

// askKernel tries each path from a thread that has become the account and then ends.
func askKernel(t *rapid.T, d disk, who login, paths []string, try func(top int, name string) bool) map[string]bool {
	top, err := unix.Open(d.host("/"), unix.O_PATH, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Close(top) }()
	works, done := map[string]bool{}, make(chan unix.Errno)
	go func() {
		runtime.LockOSThread()
		uid, gid := uintptr(who.uid), uintptr(who.groups[0])
		_, _, a := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(who.groups)),
			uintptr(unsafe.Pointer(&who.groups[0])), 0)
		_, _, b := unix.RawSyscall(unix.SYS_SETRESGID, gid, gid, gid)
		_, _, c := unix.RawSyscall(unix.SYS_SETRESUID, uid, uid, uid)
		for _, name := range paths {
			works[name] = try(top, "."+name)
		}
		done <- a | b | c
	}()
	if errno := <-done; errno != 0 {
		t.Fatal(errno)
	}
	return works
}

// randomTree makes directories, files and links with any owner, mode and ACL, and returns paths that lead to them.
func randomTree(t *rapid.T, d disk) (paths []string) {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	must(os.RemoveAll(d.host("/t")))
	must(os.Mkdir(d.host("/t"), 0o755))
	dirs, made := []string{"/t"}, []string{"/t"}
	for i := range rapid.IntRange(1, 10).Draw(t, "entries") {
		name := fmt.Sprintf("%s/%d", rapid.SampledFrom(dirs).Draw(t, "parent"), i)
		switch rapid.IntRange(0, 4).Draw(t, "kind") {
		case 0:
			target := rapid.SampledFrom(made).Draw(t, "target")
			must(os.Symlink(strings.Repeat("../", strings.Count(name, "/")-1)+target[1:], d.host(name)))
			for _, below := range made {
				if rest, ok := strings.CutPrefix(below+"/", target+"/"); ok {
					paths = append(paths, path.Join(name, rest))
				}
			}
			continue
		case 1, 2:
			must(os.Mkdir(d.host(name), 0o700))
			dirs = append(dirs, name)
		default:
			must(os.WriteFile(d.host(name), nil, 0o600))
		}
		made = append(made, name)
	}
	for _, name := range made[1:] {
		info, err := d.Stat(name)
		must(err)
		must(d.Protect(name, info.ID, randomProtection(t)))
	}
	return append(paths, made[1:]...)
}

func randomProtection(t *rapid.T) machine.Protection {
	rights := func() machine.Mode {
		return rapid.SampledFrom([]machine.Mode{0, 1, 4, 5, 5, 7, 6, 2, 3}).Draw(t, "rights")
	}
	user, group, other := rights(), rights(), rights()
	p := machine.Protection{Mode: user<<6 | group<<3 | other, Owner: machine.Owner{
		UID: rapid.SampledFrom([]machine.UID{0, 994, 995, 999}).Draw(t, "uid"),
		GID: rapid.SampledFrom([]machine.GID{0, 500, 990, 995}).Draw(t, "gid"),
	}}
	if rapid.Bool().Draw(t, "acl") {
		named := func(tag machine.ACLTag, ids ...uint32) (entries machine.ACL) {
			for _, id := range ids {
				if rapid.Bool().Draw(t, "named") {
					entries = append(entries, machine.ACLEntry{Tag: tag, ID: id, Rights: rights()})
				}
			}
			return entries
		}
		p.ACL = slices.Concat(machine.ACL{{Tag: machine.ACLOwner, Rights: user}}, named(machine.ACLUser, 995, 999),
			machine.ACL{{Tag: machine.ACLOwningGroup, Rights: rights()}}, named(machine.ACLGroup, 500, 990),
			machine.ACL{{Tag: machine.ACLMask, Rights: group}, {Tag: machine.ACLOther, Rights: other}})
	}
	return p
}

func aclDisk(t *testing.T, files ...machinetest.Files) disk {
	t.Helper()
	machinetest.NeedRoot(t)
	d := newDisk(t, files...)
	if _, err := d.ACL("/etc"); errors.Is(err, machine.ErrNoACLs) {
		t.Skip("needs a file system with ACLs")
	}
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		machinetest.Must(t, seed.Value.Set("1"))
	}
	return d
}

func readableBy(name string, paths ...string) ownership.Request {
	return ownership.Request{Paths: paths, Rule: ownership.Rule{ReadableBy: []string{name}}}
}

func TestReadableByAgreesWithTheKernel(t *testing.T) {
	d := aclDisk(t)
	answers := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		paths := randomTree(t, d)
		for _, who := range logins {
			for name, want := range kernelReads(t, d, who, paths) {
				_, findings, err := ownership.Check(d.Machine, readableBy(who.name, name))
				if answers[want]++; err != nil || len(findings.With("ownership.unreadable")) != len(findings) ||
					want != (len(findings) == 0) {
					t.Fatalf("%s reads %s: the kernel says %v, and we say %v, %v", who.name, name, want, findings, err)
				}
			}
		}
	})
	if answers[true] < 100 || answers[false] < 100 {
		t.Errorf("the trees are too one-sided to prove much: %v", answers)
	}
}

func TestWritableByAgreesWithTheKernelAndFixLetsNoOtherWrite(t *testing.T) {
	d := aclDisk(t)
	answers := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		paths := randomTree(t, d)
		if len(paths) == 0 {
			return
		}
		writableBy := func(who login, name string) ownership.Request {
			return ownership.Request{Paths: []string{name}, Rule: ownership.Rule{WritableBy: []string{who.name}}}
		}
		before := map[string]map[string]bool{}
		for _, who := range logins {
			before[who.name] = kernelWrites(t, d, who, paths)
			for name, want := range before[who.name] {
				_, findings, err := ownership.Check(d.Machine, writableBy(who, name))
				if answers[want]++; err != nil || len(findings.With(finding.OwnershipUnwritable)) != len(findings) ||
					want != (len(findings) == 0) {
					t.Fatalf("%s writes %s: the kernel says %v, and we say %v, %v", who.name, name, want, findings, err)
				}
			}
		}
		who := rapid.SampledFrom(logins).Draw(t, "who")
		name, err := d.Resolve(rapid.SampledFrom(paths).Draw(t, "path"))
		_, findings, fixErr := ownership.Fix(d.Machine, writableBy(who, name), ownership.FixOptions{})
		if err != nil || fixErr != nil || len(findings) > 0 || !kernelWrites(t, d, who, []string{name})[name] {
			t.Fatalf("%s cannot write %s after the fix: %v, %v, %v", who.name, name, findings, err, fixErr)
		}
		for _, other := range logins {
			for path, can := range kernelWrites(t, d, other, paths) {
				if could := before[other.name][path]; can != could && (could || other.name != who.name) {
					t.Fatalf("letting %s write %s changed whether %s writes %s", who.name, name, other.name, path)
				}
			}
		}
	})
	if answers[true] < 100 || answers[false] < 100 {
		t.Errorf("the trees are too one-sided to prove much: %v", answers)
	}
}

func TestFixLetsOneAccountInAndNoOther(t *testing.T) {
	d := aclDisk(t)
	rapid.Check(t, func(t *rapid.T) {
		paths := randomTree(t, d)
		if len(paths) == 0 {
			return
		}
		who := rapid.SampledFrom(logins).Draw(t, "who")
		name, err := d.Resolve(rapid.SampledFrom(paths).Draw(t, "path"))
		before := map[string]map[string]bool{}
		for _, other := range logins {
			before[other.name] = kernelReads(t, d, other, paths)
		}
		_, findings, fixErr := ownership.Fix(d.Machine, readableBy(who.name, name), ownership.FixOptions{})
		if err != nil || fixErr != nil || len(findings) > 0 || !kernelReads(t, d, who, []string{name})[name] {
			t.Fatalf("%s cannot read %s after the fix: %v, %v, %v", who.name, name, findings, err, fixErr)
		}
		for _, other := range logins {
			for path, can := range kernelReads(t, d, other, paths) {
				if could := before[other.name][path]; can != could && (could || other.name != who.name) {
					t.Fatalf("letting %s read %s changed whether %s reads %s to %v", who.name, name, other.name, path,
						can)
				}
			}
		}
		if again, _, err := ownership.Fix(d.Machine, readableBy(who.name, name), ownership.FixOptions{}); err != nil ||
			len(again) > 0 {
			t.Fatalf("a second fix did %v, %v", again, err)
		}
	})
}

func TestASecondFixOfATreeChangesNothing(t *testing.T) {
	d := aclDisk(t)
	rapid.Check(t, func(t *rapid.T) {
		randomTree(t, d)
		some := func(values ...string) []string {
			return rapid.SliceOfNDistinct(rapid.SampledFrom(values), 0, 2, rapid.ID).Draw(t, "values")
		}
		request := ownership.Request{Paths: []string{"/t"}, Rule: ownership.Rule{
			Recurse: true, MaxMode: "0664", Owners: some("root", "deploy"), Groups: some("ops", "root"),
			Modes: some("0640", "0600", "0664"), ReadableBy: some("salt", "pe-puppet"),
		}}
		_, left, err := ownership.Fix(d.Machine, request, ownership.FixOptions{})
		_, found, checkErr := ownership.Check(d.Machine, request)
		again, _, againErr := ownership.Fix(d.Machine, request, ownership.FixOptions{})
		if err := errors.Join(err, checkErr, againErr); err != nil || len(left)+len(found)+len(again) > 0 {
			t.Fatalf("left %v, then found %v, then did %v: %v", left, found, again, err)
		}
	})
}

func TestAModeKeepsNamedEntriesWorking(t *testing.T) {
	d := aclDisk(t, machinetest.Files{"key": privateKey})
	d.chmod("/key", 0o600)
	same(t, []string{"set-mode /key from 0600 to 0640", "set-acl /key from none to user:deploy:r--,group::---"},
		d.fixes(readableBy("deploy", "/key")))
	d.chmod("/key", 0o644)
	same(t, []string{"set-mode /key from 0644 to 0640"}, d.fixes(policy("- {path: /key, mode: 0600}")))
	d.checks(readableBy("deploy", "/key"))

	d.chmod("/key", 0o600)
	if f := d.checks(readableBy("deploy", "/key"), "ownership.unreadable /key"); !strings.Contains(f[0].Message,
		"mask") {
		t.Errorf("the mask is not named: %s", f[0].Message)
	}
}

func TestProtectedSymlinksAgreeWithTheKernel(t *testing.T) {
	d := aclDisk(t, machinetest.Files{"tmp/link": "-> ../etc/group"})
	d.chmod("/tmp", 0o1777)
	d.chown("/tmp/link", 995, 995)
	setting, err := os.ReadFile("/proc/sys/fs/protected_symlinks")
	machinetest.Must(t, err)
	machinetest.Write(t, d.host("/"), machinetest.Files{"proc/sys/fs/protected_symlinks": string(setting)})
	rapid.Check(t, func(t *rapid.T) {
		who := rapid.SampledFrom(logins).Draw(t, "who")
		_, findings, err := ownership.Check(d.Machine, readableBy(who.name, "/tmp/link"))
		if want := kernelReads(t, d, who, []string{"/tmp/link"})["/tmp/link"]; err != nil ||
			want != (len(findings) == 0) {
			t.Fatalf("the kernel says %v for %s, and we say %v, %v", want, who.name, findings, err)
		}
	})
}
