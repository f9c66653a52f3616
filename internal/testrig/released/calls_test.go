package released

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

// TestExitCodesAndJSONKeys runs testdata/calls.txtar. Beside testscript's own commands it has:
//
//	call ARG...          run nodetrust, and note its exit code and the keys of any JSON report
//	copytree FROM TO     copy a directory, making TO
func TestExitCodesAndJSONKeys(t *testing.T) {
	machinetest.NeedUnix(t)
	server := conjurtest.New(t)
	variables := []string{
		"FIXTURES=" + machinetest.Fixture(""), "URL=" + server.URL, "CERT=" + server.CertFile,
		"TOKEN=" + conjurtest.Token, "GORACE=" + os.Getenv("GORACE"),
	}
	notes := callNotes{withoutVariables: strings.NewReplacer(
		machinetest.Fixture(""), "$FIXTURES", server.URL, "$URL", server.CertFile, "$CERT",
	)}
	// The script runs in parallel, so only a subtest around it waits for its end.
	t.Run("script", func(t *testing.T) {
		testscript.Run(t, testscript.Params{
			Files: []string{"testdata/calls.txtar"}, RequireExplicitExec: true,
			Setup: func(env *testscript.Env) error {
				env.Vars = append(env.Vars, variables...)
				env.Setenv("NODETRUST_STATE_DIR", t.TempDir())
				return nil
			},
			Cmds: map[string]func(*testscript.TestScript, bool, []string){"call": notes.call, "copytree": copyTree},
		})
	})
	keepsPromises(t, "exit-codes.txt", notes.exitCodes)
	keepsPromises(t, "json-keys.txt", notes.jsonKeys)
}

type callNotes struct {
	// withoutVariables takes what differs from run to run out of a command line.
	withoutVariables    *strings.Replacer
	exitCodes, jsonKeys []string
}

func (n *callNotes) call(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec("nodetrust", args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	line := n.withoutVariables.Replace(strings.Join(args, " "))
	for _, earlier := range n.exitCodes {
		if strings.HasPrefix(earlier, line+": exit") {
			ts.Fatalf("this call was made before, and the record could not tell the two apart")
		}
	}
	n.exitCodes = append(n.exitCodes, fmt.Sprintf("%s: exit %d", line, code))
	if !strings.Contains(line, "--json") && !strings.Contains(line, "--format json") {
		return
	}
	var report map[string]any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &report))
	for key, value := range report {
		// The keys around the result are those of every command, and differ only by the exit code.
		owner := fmt.Sprintf("exit %d", code)
		if key == "result" {
			owner = fmt.Sprintf("%q, exit %d", report["command"], code)
		}
		n.noteKeys(owner+": "+key, value)
	}
}

// noteKeys notes the JSON type at path, and at every path below it.
func (n *callNotes) noteKeys(path string, value any) {
	kind := "null"
	switch value := value.(type) {
	case bool:
		kind = "boolean"
	case float64:
		kind = "number"
	case string:
		kind = "string"
	case []any:
		kind = "list"
		for _, item := range value {
			n.noteKeys(path+"[]", item)
		}
	case map[string]any:
		kind = "object"
		for key, item := range value {
			n.noteKeys(path+"."+key, item)
		}
	}
	n.jsonKeys = append(n.jsonKeys, path+" "+kind)
}

func copyTree(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.CopyFS(ts.MkAbs(args[1]), os.DirFS(ts.MkAbs(args[0]))))
}

func TestAnUnknownFlagIsExit2WithAReport(t *testing.T) {
	for _, command := range commandNames(t) {
		nodetrust(t, append(strings.Fields(command), "--no-such-flag", "--json")...).Exits(2).
			Has("command", command).Has("ok", "false").Has("result", "{}")
	}
}
