package pki

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/saltversion"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

// localVersions are the versions that this machine's own Salt may be.
func localVersions(choice saltversion.Choice) []keys.SaltVersion {
	if choice.Source == saltversion.Assumed {
		return keys.SaltVersions()
	}
	return []keys.SaltVersion{choice.Version}
}

// refusingMasters returns those of the versions on which a sign-in fails.
func refusingMasters(signIn keys.SignIn, masters []keys.SaltVersion) []keys.SaltVersion {
	return slices.DeleteFunc(slices.Clone(masters), func(master keys.SaltVersion) bool {
		signIn.Master = master
		return signIn.Outcome().Passes()
	})
}

// describeRuns names the releases that a subset of keys.SaltVersions stands for, to follow "Salt".
func describeRuns(runs []keys.SaltVersion) string {
	switch all := keys.SaltVersions(); {
	case len(runs) == len(all):
		return "of every version"
	case len(runs) > 1 && slices.Equal(runs, all[:len(runs)]):
		return "before " + all[len(runs)].String()
	}
	names := make([]string, len(runs))
	for i, run := range runs {
		names[i] = run.String()
	}
	return text.Join(names)
}
