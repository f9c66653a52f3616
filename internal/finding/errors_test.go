package finding

import (
	"io/fs"
	"os"
	"strings"
	"testing"
)

func TestOnlyOthersAreToldToRunAsRoot(t *testing.T) {
	advice, isRoot := Advice(fs.ErrPermission), os.Geteuid() == 0
	if advice == "" || strings.Contains(advice, "as root") == isRoot {
		t.Errorf("uid %d is advised: %q", os.Geteuid(), advice)
	}
}
