package repair

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func TestAttributesAndLabelsSurviveAChangeAndItsUndo(t *testing.T) {
	for name, value := range map[string]string{
		"user.origin": "\x00\xff", "user.empty": "", "security.selinux": "system_u:object_r:cert_t:s0\x00",
	} {
		t.Run(name, func(t *testing.T) {
			m := machinetest.Linux(t, files{"d/one": "old"})
			if err := unix.Setxattr(m.CallerPath("/d/one"), name, []byte(value), 0); err != nil {
				t.Skip(err)
			}
			machinetest.Must(t, unix.Chmod(m.CallerPath("/d/one"), 0o400))
			want := m.Attributes("/d/one")
			if !slices.ContainsFunc(want, func(a machine.Attribute) bool { return string(a.Name) == name }) {
				t.Fatalf("the file has %v", want)
			}
			check := func(when string) {
				if diff := cmp.Diff(want, m.Attributes("/d/one")); diff != "" {
					t.Errorf("%s (-want +got):\n%s", when, diff)
				}
			}
			record(t, m, writing("/d/one", "new"))
			check("replaced")
			mustUndo(t, m, UndoOptions{})
			check("restored")
			for _, builders := range [][]plan.Builder{
				{removing("/d/one")}, {removing("/d/one"), writing("/d/one", "new")},
			} {
				record(t, m, builders...)
				mustUndo(t, m, UndoOptions{})
				check("brought back")
			}
		})
	}
}
