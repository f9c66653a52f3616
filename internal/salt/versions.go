package salt

import (
	"bytes"
	"slices"

	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/keys"
)

// possibleVersions are the versions that this machine's own Salt may be.
func possibleVersions(choice saltversion.Choice) []keys.SaltVersion {
	if choice.Source == saltversion.Assumed {
		return keys.SaltVersions()
	}
	return []keys.SaltVersion{choice.Version}
}

// rebuildsMasterPub reports whether a master can do without the file of its public key.
func rebuildsMasterPub(version saltversion.Version) bool {
	return !version.AtLeast(3006, 9) || version.AtLeast(3008, 0)
}

// loadError returns why one of the versions cannot use a file as that kind of key, or nil.
func loadError(f keydir.File, as keys.Kind, versions ...keys.SaltVersion) error {
	if f.Key == nil {
		return f.Damage
	}
	for _, version := range versions {
		if err := f.Key.SaltLoads(as, version); err != nil {
			return err
		}
	}
	return nil
}

// loadErrorInEveryVersion returns why no Salt can use a public key's file, or nil if one can.
func loadErrorInEveryVersion(f keydir.File) error {
	var err error
	for _, version := range keys.SaltVersions() {
		if err = loadError(f, keys.Public, version); err == nil {
			break
		}
	}
	return err
}

// isCanonical reports whether a file is that public key as Salt writes it, with or without a final newline.
func isCanonical(f keydir.File, key *keys.Key) bool {
	return bytes.Equal(bytes.TrimSuffix(f.Data, []byte("\n")), key.PublicPEM())
}

// refusingMasters returns those of the versions on which a sign-in fails.
func refusingMasters(signIn keys.SignIn, masters []keys.SaltVersion) []keys.SaltVersion {
	return slices.DeleteFunc(slices.Clone(masters), func(master keys.SaltVersion) bool {
		signIn.Master = master
		return signIn.Outcome().Passes()
	})
}

// describeVersions names the releases that a subset of keys.SaltVersions stands for.
func describeVersions(some []keys.SaltVersion) string {
	switch all := keys.SaltVersions(); {
	case len(some) == len(all):
		return "every version of Salt"
	case len(some) > 1 && slices.Equal(some, all[:len(some)]):
		return "Salt before " + all[len(some)].String()
	}
	return "Salt " + text.Join(lists.Map(some, keys.SaltVersion.String))
}
