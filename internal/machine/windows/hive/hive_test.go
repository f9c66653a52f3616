package hive_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/machine/windows/hive"
	"github.com/nodetrust/nodetrust/internal/machine/windows/hive/hivetest"
)

func read(file []byte, path string, logs ...[]byte) ([]hive.Value, error) {
	h, err := hive.Load(bytes.NewReader(file), int64(len(file)), func() (named []hive.Log, _ error) {
		for i, data := range logs {
			named = append(named, hive.Log{Name: fmt.Sprint("LOG", i+1), Data: data})
		}
		return named, nil
	})
	if err != nil {
		return nil, err
	}
	return h.Values(bytes.NewReader(file), path)
}

func TestReadsWhatHivexWrote(t *testing.T) {
	got, err := read([]byte(machinetest.ReadFixture(t, "windows/SOFTWARE")), `cyberark\CONJUR`)
	machinetest.Must(t, err)
	slices.SortFunc(got, func(a, b hive.Value) int { return strings.Compare(a.Name, b.Name) })
	want := []hive.Value{
		{Name: "Account", Kind: hive.String, Text: "acme"},
		{Name: "ApplianceUrl", Kind: hive.String, Text: "https://conjur-master:30443"},
		{Name: "CertFile", Kind: hive.String, Text: `C:\conjur.pem`},
		{Name: "Version", Kind: hive.DWORD, Text: "5"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestReadsEveryKindOfListNameAndValue(t *testing.T) {
	long := strings.Repeat("0123456789", 2000)
	keys := hivetest.Keys{`a`: nil, `b`: nil, `c\x`: nil, `Müller\Ключ`: {
		"":         hivetest.Text("x"),
		"binary":   {Kind: 3, Data: []byte("left out")},
		"empty":    {Kind: hive.String},
		"größe":    hivetest.Number(0xfffffffe),
		"list":     hivetest.List("A=1", "B=2"),
		"long":     hivetest.Text(long),
		"no NUL":   {Kind: hive.String, Data: []byte("a\x00b\x00c\x00d")},
		"odd":      {Kind: hive.DWORD, Data: []byte{1}},
		"remnant":  hivetest.Text("new\x00old"),
		"значение": hivetest.Expandable(`%ProgramData%\😀`),
	}}
	want := []hive.Value{
		{Name: "", Kind: hive.String, Text: "x"},
		{Name: "empty", Kind: hive.String},
		{Name: "größe", Kind: hive.DWORD, Text: "4294967294"},
		{Name: "list", Kind: hive.MultiString, Strings: []string{"A=1", "B=2"}},
		{Name: "long", Kind: hive.String, Text: long},
		{Name: "no NUL", Kind: hive.String, Text: "abc"},
		{Name: "remnant", Kind: hive.String, Text: "new"},
		{Name: "значение", Kind: hive.ExpandString, Text: `%ProgramData%\😀`},
	}
	for _, kind := range hivetest.ListKinds {
		file := hivetest.HiveWith(kind, keys)
		got, err := read(file, `MÜLLER\кЛЮЧ`)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", kind, err, diff)
		}
		for path, want := range map[string]error{`c\x`: nil, `c\y`: hive.ErrNoKey, `a\x`: hive.ErrNoKey} {
			if _, err := read(file, path); !errors.Is(err, want) {
				t.Errorf("%s: %s gives %v, not %v", kind, path, err, want)
			}
		}
	}
}

// rooted is a hive that records a root. A longer one makes the hive grow.
func rooted(root string) []byte {
	return hivetest.HiveWith("ri", hivetest.Keys{"A": nil, "B": nil, "Salt": {"root": hivetest.Text(root)}})
}

func patched(file []byte, at int, with ...byte) []byte {
	file = slices.Clone(file)
	copy(file[at:], with)
	return file
}

func TestDamageIsNeverAnAbsentKey(t *testing.T) {
	sound := rooted("old")
	index, key := bytes.LastIndex(sound, []byte("ri\x02")), bytes.Index(sound, []byte("Salt"))-76
	const rootKey = 4096 + 32 + 4
	loop := binary.LittleEndian.AppendUint32(nil, uint32(index-4-4096))
	for name, file := range map[string][]byte{
		"empty":                  nil,
		"only a header":          sound[:4096],
		"one byte short":         sound[:len(sound)-1],
		"zeros":                  make([]byte, len(sound)),
		"zeros after the header": patched(sound, 4096, make([]byte, 4096)...),
		"a wrong checksum":       patched(sound, 100, 1),
		"a log":                  hivetest.Stamp(sound, 1, 1, 6),
		"over the limit":         hivetest.Stamp(patched(sound, 43, 0xf0), 1, 1, 0),
		"a list in itself":       patched(sound, index+4, loop...),
		"a list past the end":    patched(sound, index+4, 0, 0, 0, 0x70),
		"a shortened list":       patched(sound, index+2, 1),
		"too many subkeys":       patched(sound, rootKey+20, 0xff, 0xff, 0xff, 0xff),
		"a key that is none":     patched(sound, key, 'x'),
		"a freed key":            patched(sound, key-4, 88, 0, 0, 0),
		"too many values":        patched(sound, key+36, 0xff, 0xff, 0xff, 0xff),
		"a huge value":           patched(sound, bytes.Index(sound, []byte("vk"))+4, 0xff, 0xff, 0xff, 0x7f),
	} {
		if got, err := read(file, "Salt"); err == nil || errors.Is(err, hive.ErrNoKey) {
			t.Errorf("%s gives %v, %v", name, got, err)
		}
	}
}

func TestReplaysLogs(t *testing.T) {
	long := strings.Repeat("grown", 2000)
	old, second, third, grown := rooted("old"), rooted("second"), rooted("third"), rooted(long)
	dirty := hivetest.Dirty(old, 7)
	both, oldFormat := hivetest.Log(7, old, second, third), hivetest.OldLog(8, old, grown)
	for name, c := range map[string]struct {
		file []byte
		logs [][]byte
		// want is empty where the answer is an error.
		want string
	}{
		"a clean hive ignores its log": {old, [][]byte{hivetest.Log(1, old, second)}, "old"},
		"two entries":                  {dirty, [][]byte{both, nil}, "third"},
		"a hive that grew":             {dirty, [][]byte{hivetest.Log(7, old, grown)}, long},
		"two logs, the later first": {dirty,
			[][]byte{hivetest.Log(8, second, third), hivetest.Log(7, old, second)}, "third"},
		"a log that was applied": {dirty,
			[][]byte{hivetest.Log(6, old, third), hivetest.Log(7, old, second)}, "second"},
		"numbers that wrap": {hivetest.Dirty(old, 1<<32-1),
			[][]byte{hivetest.Log(0, second, third), hivetest.Log(1<<32-1, old, second)}, "third"},
		"a torn last entry": {dirty, [][]byte{both[:len(both)-600]}, "second"},
		"the old format":    {dirty, [][]byte{oldFormat, nil}, long},

		"no logs":               {dirty, nil, ""},
		"empty logs":            {dirty, [][]byte{nil, make([]byte, 8192)}, ""},
		"only an old entry":     {dirty, [][]byte{hivetest.Log(6, old, second)}, ""},
		"a wrong hash":          {dirty, [][]byte{patched(hivetest.Log(7, old, second), 2000, 1)}, ""},
		"a wrong header hash":   {dirty, [][]byte{patched(hivetest.Log(7, old, second), 512+8, 1)}, ""},
		"a gap":                 {dirty, [][]byte{hivetest.Log(7, old, second), hivetest.Log(9, second, third)}, ""},
		"a damaged other log":   {dirty, [][]byte{both, patched(both, 100, 1)}, ""},
		"logs that end early":   {hivetest.Stamp(old, 12, 7, 0), [][]byte{both}, ""},
		"a short old log":       {dirty, [][]byte{oldFormat[:len(oldFormat)-1]}, ""},
		"an old log of earlier": {hivetest.Dirty(patched(old, 12, 1), 7), [][]byte{oldFormat}, ""},
		"dirty and cut short": {hivetest.Dirty(grown, 7)[:8192],
			[][]byte{hivetest.Log(7, grown, patched(grown, 4096+20, 1))}, ""},
	} {
		before := slices.Clone(c.file)
		got, err := read(c.file, "Salt", c.logs...)
		switch {
		case c.want == "" && (err == nil || errors.Is(err, hive.ErrNoKey)),
			c.want != "" && (len(got) != 1 || got[0].Text != c.want):
			t.Errorf("%s gives %.20v, %v", name, got, err)
		case !bytes.Equal(before, c.file):
			t.Errorf("%s changed the hive", name)
		}
	}
}

// FuzzRead mends the checksums of the headers, which would otherwise stop nearly every mutation.
func FuzzRead(f *testing.F) {
	old, grown := rooted("old"), rooted(strings.Repeat("x", 9000))
	f.Add([]byte(machinetest.ReadFixture(f, "windows/SOFTWARE")), []byte(nil), `Salt Project\Salt`)
	f.Add(grown, []byte(nil), "Salt")
	f.Add(hivetest.Dirty(old, 7), hivetest.Log(7, old, rooted("new")), "Salt")
	f.Add(hivetest.Dirty(old, 7), hivetest.OldLog(8, old, rooted("new")), "Salt")
	mended := func(file []byte) []byte {
		if len(file) < 512 {
			return file
		}
		word := binary.LittleEndian.Uint32
		return hivetest.Stamp(file, word(file[4:]), word(file[8:]), word(file[28:]))
	}
	f.Fuzz(func(t *testing.T, file, log []byte, path string) {
		if values, err := read(mended(file), path, mended(log)); err != nil && values != nil {
			t.Errorf("values came with the error %v", err)
		}
	})
}

// The expected hash is the one that yarp, another reader of these logs, gives.
func TestMarvin32(t *testing.T) {
	if got := hive.Marvin32([]byte("nodetrust registry hives")); got != 0x2c5acf76002f0b79 {
		t.Errorf("got %#x", got)
	}
}
