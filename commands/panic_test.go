package commands

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

type resultThatPanics struct{ noResult }

func (resultThatPanics) MarshalJSON() ([]byte, error) { panic("the bug") }

func TestAPanicIsExit3AndTellsWhatWasChanged(t *testing.T) {
	for where, afterChange := range map[string]func() result{
		"in the command": func() result { panic("the bug") },
		"in a goroutine": func() result {
			var group parallel.Group
			group.Go(func() { panic("the bug") })
			group.Wait()
			return nil
		},
		"in the report": func() result { return resultThatPanics{} },
	} {
		t.Run(where, func(t *testing.T) {
			disk := t.TempDir()
			machinetest.Write(t, disk, machinetest.Files{"etc/hostname": "web1", "etc/passwd": "", "var/lib/kept": ""})
			app := newApp()
			app.Command("history").Action = action(func(c *call) (outcome, error) {
				_, err := plan.Run(c.m, c.mode(), func(p *plan.Plan) error {
					p.Lock("/etc")
					return p.Write("/etc/made", machine.Content{Data: []byte("made")}, "a test")
				})
				machinetest.Must(t, err)
				return outcome{result: afterChange()}, nil
			})
			var stdout, stderr bytes.Buffer
			exit := runIn(app, []string{"history", "--json", "--root", disk}, streams{out: &stdout, err: &stderr})
			if exit != exitUnknown || !strings.Contains(stderr.String(), "panic_test.go") {
				t.Errorf("exit %d, with the stack:\n%s", exit, &stderr)
			}
			for path, want := range map[string]string{
				"changed": "true", "result.changes.0.path": "/etc/made",
				"error.message": "a bug in nodetrust stopped it: the bug",
			} {
				if got, err := testrig.JSONAt(json.RawMessage(stdout.Bytes()), path); got != want {
					t.Errorf("%s is %q (%v), want %q, in %s", path, got, err, want, &stdout)
				}
			}
		})
	}
}
