package salt

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

// This only chooses whom to ask, so the default name is never looked up.
func TestUnpromptedTheDefaultMasterIsChosenOnlyForAMinionThatTriesIt(t *testing.T) {
	m := machinetest.Linux(t, machinetest.Files{"etc/salt/minion": "", "etc/salt/pki/minion/minion.pem": ""})
	count := func(isUnprompted bool) int {
		return len(findClients(m, inquiry.Inquiry{Asked: inquiry.SignIn, IsUnprompted: isUnprompted}, &finding.List{}))
	}
	if count(true) != 0 || count(false) != 1 {
		t.Errorf("one that has never run gives %d unprompted, and %d with a flag", count(true), count(false))
	}
	machinetest.Run(m, machine.Process{PID: 9, Words: []string{"salt-minion"}})
	if count(true) != 1 {
		t.Error("a running minion is left out")
	}
}
