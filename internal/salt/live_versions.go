package salt

import (
	"fmt"
	"slices"

	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
)

// signInBehaviour is how a run of Salt releases signs in.
type signInBehaviour struct {
	since    saltversion.Version
	protocol wire.Protocol
	// hasAlgorithms means that it obeys signing_algorithm and encryption_algorithm.
	hasAlgorithms bool
	// comparesUntrimmed means that it trims its copy of the master's key, and not the text that it receives.
	comparesUntrimmed bool
}

// signInBehaviours is the version table, oldest first. A row holds until the next one.
var signInBehaviours = []signInBehaviour{
	{saltversion.Version{}, wire.Protocol2, false, false},
	{saltversion.Version{Major: 3006, Minor: 9}, wire.Protocol2, true, true},
	{saltversion.Version{Major: 3006, Minor: 12}, wire.Protocol3, true, true},
	{saltversion.Version{Major: 3006, Minor: 13}, wire.Protocol3, true, false},
	{saltversion.Version{Major: 3007}, wire.Protocol2, false, true},
	{saltversion.Version{Major: 3007, Minor: 2}, wire.Protocol2, true, true},
	{saltversion.Version{Major: 3007, Minor: 4}, wire.Protocol3, true, true},
	{saltversion.Version{Major: 3007, Minor: 10}, wire.Protocol3, true, false},
}

func signInBehaviourOf(version saltversion.Version) signInBehaviour {
	for _, row := range slices.Backward(signInBehaviours) {
		if version.Compare(row.since) >= 0 {
			return row
		}
	}
	return signInBehaviours[0]
}

// hasMinimumProtocol reports whether a master obeys minimum_auth_version, whose default is 3.
func hasMinimumProtocol(version saltversion.Version) bool {
	return version.AtLeast(3007, 9) || version.Major == 3006 && version.AtLeast(3006, 17)
}

// dialectOf is how a daemon of that version, with those settings, words its requests.
func dialectOf(config *saltconf.Config, version saltversion.Version) (wire.Dialect, error) {
	behaviour := signInBehaviourOf(version)
	dialect := wire.Dialect{
		Protocol: behaviour.protocol, Signing: wire.DefaultSigning, Encryption: wire.DefaultEncryption,
	}
	if behaviour.hasAlgorithms {
		dialect.Signing = wire.Signing(config.Text("signing_algorithm", string(dialect.Signing)))
		dialect.Encryption = wire.Encryption(config.Text("encryption_algorithm", string(dialect.Encryption)))
	}
	switch {
	case !dialect.Signing.IsKnown():
		return dialect, fmt.Errorf("signing_algorithm is %+q, which is not one of Salt's algorithms", dialect.Signing)
	case !dialect.Encryption.IsKnown():
		return dialect, fmt.Errorf("encryption_algorithm is %+q, which is not one of Salt's algorithms",
			dialect.Encryption)
	}
	return dialect, nil
}
