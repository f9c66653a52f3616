package rotate

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/salt/saltjob"
)

func TestAMinionsReplyIsSorted(t *testing.T) {
	ran := func(retcode int, stdout, stderr string) string {
		value, _ := json.Marshal(map[string]any{"pid": 1, "retcode": retcode, "stdout": stdout, "stderr": stderr})
		return string(value)
	}
	for value, want := range map[string]struct {
		says        string
		isLeftAlone bool
	}{
		ran(127, "", "/bin/sh: 1: nodetrust: not found"):                          {"not installed", true},
		ran(1, "", "'nodetrust' is not recognized as an internal or external"):    {"not installed", true},
		ran(2, `{"ok":false,"error":{"message":"no such command"}}`, ""):          {"too old", true},
		ran(1, `{"ok":false,"findings":[{"message":"It has two masters."}]}`, ""): {"it has two masters", true},
		`"'cmd.run_all' is not available."`:                                       {"is not available", true},
		ran(3, `{"ok":false,"error":{"message":"no space left"}}`, ""):            {"no space left", false},
		ran(0, "{}", ""):    {"exited with 0", false},
		ran(-9, "", "Kill"): {"exited with -9", false},
	} {
		_, err := readReply(saltjob.Return(value))
		if err == nil || !strings.Contains(err.Error(), want.says) || isLeftAlone(err) != want.isLeftAlone {
			t.Errorf("%s: %v", value, err)
		}
	}
	if reply, err := readReply(saltjob.Return(ran(0, `{"ok":true,"result":{"id":"web1"}}`, ""))); reply.ID != "web1" {
		t.Errorf("a good reply gives %+v, %v", reply, err)
	}
}

func TestAnIDNamesOnlyItself(t *testing.T) {
	want := [][]string{{"--", "a,b[*]"}, {"--", "c[ ]d"}, {"--list", "--", "web1,web*"}}
	if diff := cmp.Diff(want, targets([]string{"web1", "a,b*", "web*", "c d"})); diff != "" {
		t.Error(diff)
	}
}
