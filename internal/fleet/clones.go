package fleet

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/salt"
	"github.com/nodetrust/nodetrust/internal/text"
)

// identity is a key or a login. Masters and CAs may share theirs, and so may the proxy minions of one machine.
type identity struct {
	tool        finding.Tool
	fingerprint string
}

// findClones names the machines that have one identity.
func findClones(hosts []*Host) {
	holders := make(map[identity][]*Host, len(hosts))
	var shared []finding.Evidence
	for _, h := range hosts {
		for _, own := range h.identities() {
			key := identity{own.Tool, own.Fingerprint}
			if others := holders[key]; len(others) == 0 || others[len(others)-1] != h {
				if holders[key] = append(others, h); len(others) == 1 {
					shared = append(shared, own)
				}
			}
		}
	}
	for _, own := range slices.Backward(shared) {
		clones := holders[identity{own.Tool, own.Fingerprint}]
		clone := cloneFinding(own, clones)
		for _, h := range clones {
			h.add(clone)
		}
	}
}

var whatClonesShare = map[finding.EvidenceKind]string{
	finding.MinionKey:   "the same Salt key (minion id %s), so each can receive the others' jobs and pillar",
	finding.AgentKey:    "the same Puppet key (certname %s), so each can get the others' catalogs",
	finding.ConjurLogin: "the same Conjur login (%s), so a new API key for one locks the others out",
}

func cloneFinding(own finding.Evidence, clones []*Host) finding.Finding {
	last, labels := clones[len(clones)-1], lists.Map(clones, func(h *Host) string { return h.Label })
	step := finding.Do("if this host should get a new key, see what a reset would remove").
		By(last.shell().Call("nodetrust", "pki", "reset").Flag("tool", string(own.Tool)).Switch("check", true))
	switch own.Kind {
	case finding.MinionKey:
		step = finding.Do("if this host is a clone, give it a key and an id of its own, and follow the steps that " +
			"this prints").By(salt.NewIDCommand(last.shell()))
	case finding.ConjurLogin:
		step = finding.Do("if this host should get a new login, see how to enrol it").
			By(last.shell().Call("nodetrust", "identity", "enroll", "--help"))
	}
	return finding.New(finding.FleetClone, own.ID,
		fmt.Sprintf("the hosts %s have "+whatClonesShare[own.Kind], text.Join(labels), own.ID),
		finding.NeedsDecision.Remedy(step.On(last.where())).
			WithCaveat("One of them can keep the identity. If only one is running, because the machine was moved or "+
				"renamed between its reports, leave the older report out."))
}
