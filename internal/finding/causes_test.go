package finding

import (
	"slices"
	"testing"
)

func TestEveryCauseInTheTableIsAnID(t *testing.T) {
	for id, declared := range declarations {
		for _, cause := range declared.causes {
			if !slices.Contains(IDs(), cause) {
				t.Errorf("%s follows from %q, which is not declared", id, cause)
			}
		}
	}
}

func TestTheTableSaysWhichCauseIsPreferred(t *testing.T) {
	found := List{{ID: ClockSkew}, {ID: SaltMasterKeyLost}, {ID: SaltSplit}}
	for length, want := range []ID{"", "", SaltMasterKeyLost, SaltSplit} {
		if got := found[:length].CauseOf(SaltMinionsLost); got != want {
			t.Errorf("among %v the cause is %q, want %q", found[:length], got, want)
		}
	}
}

func TestOnlyADeclaredSymptomThatIsAffectedIsFolded(t *testing.T) {
	var found List
	found.Add(PuppetCertExpired, "own", "", Manual("renew it"))
	found.Add(PuppetCertExpired, "other", "", Manual("renew it"))
	found.Add(SaltSplit, "own", "", Manual("choose one"))
	want := List{{ID: PuppetCertExpired, Severity: Error, Subject: "own", CausedBy: ClockSkew}, found[1], found[2]}
	if !found.FoldUnder(ClockSkew, func(f Finding) bool { return f.Subject == "own" }) || !slices.Equal(found, want) {
		t.Errorf("got %+v", found)
	}
}
