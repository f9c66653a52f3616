package puppetconf

import (
	"cmp"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// KeyReader is a service other than Puppet's agent and server that works with a key from Puppet's CA,
// as a rule the host's own.
type KeyReader struct {
	// Name is what a message calls it, and Service is its unit.
	Name, Service string
	// User is its account, and Groups are those that it has beyond that account's own.
	User   string
	Groups []string
	Uses   []KeyUse
	// HasOwnAudit means that more is known of its keys than that each must be sound and fit its certificate.
	HasOwnAudit bool
	// Err is why the rest may be incomplete.
	Err error
}

// KeyUse is a private key that a reader loads, with the files that go with it.
type KeyUse struct {
	Key, Cert string
	// Others hold no secret.
	Others []string
	// NamedBy is the file of settings that gives the paths, if they are to count only where root alone can write it.
	NamedBy string
}

// keyReaders is the table of such services. Each finds its own from its settings and its unit, and has no Uses on
// a machine where it does not run.
var keyReaders = []func(Install, *machine.Machine) KeyReader{
	Install.puppetDBReader,
	Install.foremanProxyReader,
}

// KeyReaders returns those that the machine has.
func (i Install) KeyReaders(m *machine.Machine) (readers []KeyReader) {
	for _, find := range keyReaders {
		if reader := find(i, m); len(reader.Uses) > 0 || reader.Err != nil {
			readers = append(readers, reader)
		}
	}
	return readers
}

func (i Install) puppetDBReader(m *machine.Machine) KeyReader {
	daemon := i.PuppetDBDaemon()
	reader := KeyReader{Name: "PuppetDB", Service: daemon.Name, HasOwnAudit: true}
	db, _ := i.FindPuppetDB(m) // its own audit reports settings that cannot be read
	if db.Key == "" {
		return reader
	}
	reader.Uses = []KeyUse{{Key: db.Key, Cert: db.Cert, Others: []string{db.Chain, db.CA, db.CRL, db.Allowlist}}}
	user, _, err := statedAccount(m, daemon)
	state, _ := stateOf(m, daemon) // statedAccount has reported it
	reader.User, reader.Groups, reader.Err = cmp.Or(user, daemon.Account), state.AddedGroups(), err
	return reader
}
