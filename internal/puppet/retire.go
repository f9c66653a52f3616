package puppet

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/keys"
)

// retireExpired moves the agent's certificate to a backup if it has ended. The key stays, so if that was
// a mistake of the clock, the agent only fetches the same certificate again.
func (e editor) retireExpired() error {
	own := readBundle(e.Machine, e.config.Get("hostcert"), parseCertificates)
	if len(own.items) == 0 || !e.Machine.Now().After(own.items[0].NotAfter) {
		return own.unread
	}
	return e.retire(own.file, "the certificate has expired")
}

// retireRevoked moves a revoked certificate to a backup, and its key too, which may be why it was revoked.
func (e editor) retireRevoked(revoked certificate) error {
	own := readBundle(e.Machine, e.config.Get("hostcert"), parseCertificates)
	if len(own.items) == 0 || !own.items[0].Equal(revoked.Certificate) {
		return own.unread
	}
	// The certificate goes last, since it is what tells a second run that there is work left.
	for _, setting := range []string{"hostcsr", "hostpubkey", "hostprivkey"} {
		if err := e.retire(keydir.Read(e.Machine, e.config.Get(setting)), "its certificate is revoked"); err != nil {
			return err
		}
	}
	return e.retire(own.file, "the certificate is revoked")
}

// retiredCertificates returns the backed-up certificates for the key that the agent has now.
func (d directory) retiredCertificates(m *machine.Machine, key *keys.Key) []certificate {
	own := d.config.Get("hostcert")
	dir := m.Join(m.Dir(own), plan.BackupDir)
	entries, _ := m.ReadDir(dir) // without them the advice is only less exact
	var retired []certificate
	for _, entry := range entries {
		if plan.OriginalName(entry.Name) == m.Base(own) {
			retired = append(retired, readBundle(m, m.Join(dir, entry.Name), parseCertificates).items...)
		}
	}
	return slices.DeleteFunc(retired, func(c certificate) bool { return !c.isFor(key) })
}
