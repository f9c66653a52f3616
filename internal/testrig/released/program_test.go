package released

import (
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

func TestAProgramThatFollowsTheExamplesStillWorks(t *testing.T) {
	machinetest.NeedUnix(t)
	const module = "github.com/nodetrust/nodetrust"
	read := func(path string) string {
		data, err := os.ReadFile(path)
		machinetest.Must(t, err)
		return string(data)
	}
	// It requires all that nodetrust does, so that the build needs nothing new from the network.
	goMod := strings.Replace(read(testrig.Checkout("go.mod")), "module "+module, "module example.test/program", 1) +
		"\nrequire " + module + " v0.0.0\nreplace " + module + " => " + strconv.Quote(testrig.Checkout(""))
	server := httptest.NewServer(conjurtest.NewHandler())
	defer server.Close()

	run := exec.Command("go", "run", ".", machinetest.Fixture(""), t.TempDir(), server.URL, conjurtest.Token)
	run.Dir = machinetest.Disk(t, machinetest.Files{
		"go.mod": goMod, "go.sum": read(testrig.Checkout("go.sum")), "main.go": read("testdata/program/main.go"),
	})
	if diff := cmp.Diff(read("testdata/program/output.txt"), testrig.Run(t, run).Exits(0).Stdout); diff != "" {
		t.Error(diff)
	}
}
