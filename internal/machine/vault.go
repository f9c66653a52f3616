package machine

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/nodetrust/nodetrust/internal/lists"
)

// FindCredential returns the generic credential of a name, in any letter case.
func FindCredential(credentials []Credential, target string) (Credential, bool) {
	return lists.Find(credentials, func(c Credential) bool { return !c.Foreign && strings.EqualFold(c.Target, target) })
}

// WriteCredential writes an entry of the vault, and reads it back.
func (m *Machine) WriteCredential(c Credential) error {
	if err := m.Vault.Write(c); err != nil {
		return fmt.Errorf("could not write %s to the vault: %w", c.Target, err)
	}
	now, err := m.Vault.List()
	if read, _ := FindCredential(now, c.Target); err == nil &&
		(read.User != c.User || read.EndsAtLogoff || !bytes.Equal(read.Blob, c.Blob)) {
		return fmt.Errorf("%s does not read back from the vault as it was written", c.Target)
	}
	return err
}
