package salt

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/salt/keystore"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
	"github.com/nodetrust/nodetrust/keys"
)

const nextMasterKeyName = "master-next"

// MasterRecord is what a master has stored of the change of its own key.
type MasterRecord struct {
	Key KeyChange `json:"key"`
	// PrivateDigest is the SHA-256 of the next private key's file, which may be encrypted.
	PrivateDigest string `json:"private_digest,omitempty"`
	// Told are the minions that can follow the change. Each has the key under which it was accepted at the time,
	// since a machine that is rebuilt under the same id has not been told.
	Told map[string]Fingerprint `json:"told,omitempty"`
	// Waiting says why others cannot, and which of those that were told gave no answer when they were last asked.
	Waiting map[string]string `json:"waiting,omitempty"`
	// Stopped are the services that nodetrust has stopped, and has yet to start.
	Stopped []string `json:"stopped,omitempty"`
	// IsOver means that Key.To is the master's only key. Told are then those that have yet to hear of that.
	IsOver bool `json:"over,omitempty"`
}

// RotationStage is how far the change of a master's key has come.
type RotationStage string

// The stages.
const (
	NoRotation RotationStage = "none"
	Prepared   RotationStage = "prepared"
	// Switching is a switch, or the undoing of one, that was cut short.
	Switching RotationStage = "switching"
	Switched  RotationStage = "switched"
	Finished  RotationStage = "finished"
)

// Master is the master of this machine, as a rotation sees it.
type Master struct {
	d       daemon
	m       *machine.Machine
	store   keystore.Store
	version saltversion.Choice
}

// OpenMaster finds the master. Of the scope it uses ConfigDir.
func OpenMaster(m *machine.Machine, scope keydir.Scope) (Master, error) {
	scope = keydir.Scope{Tool: finding.Salt, Role: keydir.Master, ConfigDir: scope.ConfigDir}
	if masters, err := saltconf.Active(m, saltconf.Master, scope.ConfigDir); err != nil || len(masters) == 0 {
		return Master{}, cmp.Or(err, scope.NothingFound())
	}
	found, err := masterToRepair(m, scope, "")
	if err != nil {
		return Master{}, err
	}
	d := found.daemon
	if d.config.IsCluster() {
		return Master{}, finding.Refuse(finding.Refused, d.config.Service,
			"this master is part of a cluster (cluster_id is set), and nodetrust changes no keys of a cluster",
			finding.Manual("to give a minion a new key, run `nodetrust pki rotate --role minion` on that minion"))
	}
	return Master{d, m, found.store, found.version}, nil
}

// Config is the master's settings.
func (s Master) Config() *saltconf.Config { return s.d.config }

// Lock keeps other rotations away.
func (s Master) Lock() (unlock func(), err error) {
	return s.m.LockAs(s.d.Path, machine.LockName+"-rotate")
}

func (d daemon) masterRecord(m *machine.Machine) recordFile[MasterRecord] {
	return recordFile[MasterRecord]{m, d, "master.json"}
}

// Update changes the stored record.
func (s Master) Update(change func(*MasterRecord)) error { return s.d.masterRecord(s.m).update(change) }

// Key is the one that the master presents, or nil.
func (s Master) Key() *keys.Key { return s.d.ownPair(s.m).presented() }

// IsOwnKeyFile reports whether a path is one half of the master's pair.
func (s Master) IsOwnKeyFile(path string) bool {
	resolved, _ := s.m.Resolve(path) // What leads nowhere is not.
	return slices.ContainsFunc(s.d.ownPair(s.m).files(), func(f keydir.File) bool {
		own, err := s.m.Resolve(f.Path)
		return err == nil && s.m.SamePath(own, resolved)
	})
}

func (d daemon) nextMasterPair(m *machine.Machine) pair {
	return readPair(m, m.Join(d.Path, rotationDirName), nextMasterKeyName)
}

// NextKeyFile is the private half of the next pair, which masters that share a key must all be given.
func (s Master) NextKeyFile() string { return s.d.rotationPath(s.m, nextMasterKeyName+".pem") }

func fileDigest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// Rotation returns the record and the stage.
func (s Master) Rotation() (MasterRecord, RotationStage, error) {
	record, stage, err := s.d.rotation(s.m)
	if stage == Switched && s.usesStoredSignature() && !s.storedSignature().isGood() {
		stage = Switching
	}
	return record, stage, err
}

// rotation reads the stage from the keys that are in place, so that it is still true after an undo or a kill.
func (d daemon) rotation(m *machine.Machine) (MasterRecord, RotationStage, error) {
	r, err := d.masterRecord(m).read()
	if err != nil || r.Key == (KeyChange{}) {
		return r, NoRotation, err
	}
	own, next := d.ownPair(m), d.nextMasterPair(m)
	hasNewPublic := r.Key.To.IsOf(own.presented())
	hasNewPrivate := r.Key.To.IsOf(own.private.Key) || fileDigest(own.private.Data) == r.PrivateDigest
	stage := NoRotation
	switch {
	case r.IsOver && hasNewPublic:
		stage = Finished
	case r.IsOver:
	case len(r.Stopped) > 0 || hasNewPublic != hasNewPrivate:
		stage = Switching
	case hasNewPublic:
		stage = Switched
	case r.Key.From.IsOf(own.presented()) && r.isOf(next):
		stage = Prepared
	}
	return r, stage, cmp.Or(own.readError(), next.readError())
}

func (r MasterRecord) isOf(next pair) bool {
	return r.Key.To.IsOf(next.public.Key) && fileDigest(next.private.Data) == r.PrivateDigest
}

// Accepted returns the ids of the minions that are accepted, sorted.
func (s Master) Accepted() ([]string, error) {
	minions, err := s.store.Minions()
	return minions.Accepted, err
}

// AcceptedKey is nil if the id has none that can be read.
func (s Master) AcceptedKey(id string) *keys.Key { return s.store.Read(keydir.Accepted, id).Key }

// SigningKey returns the public key with which minions can verify a new key, and its file's name on them.
// It is nil unless the master signs.
func (s Master) SigningKey() (key *keys.Key, fileName string) {
	signer := s.d.signingKey(s.m)
	if !s.d.config.Flag("master_sign_pubkey", false) || s.usesStoredSignature() && !s.storedSignature().isGood() {
		return nil, ""
	}
	return signer.presented(), s.m.Base(signer.public.Path)
}

func (s Master) usesStoredSignature() bool {
	return s.d.config.Flag("master_sign_pubkey", false) && s.d.config.Flag("master_use_pubkey_signature", false)
}

func (s Master) storedSignature() storedSignature { return s.d.readStoredSignature(s.m, s.version) }

// CheckSettings refuses a master whose minions could not follow a new key.
func (s Master) CheckSettings() error {
	if setting := s.d.config.Settings.Get("auth_mode"); setting.IsTrue() && setting.String() != "1" {
		return finding.Refuse(finding.Refused, setting.Origin.String(),
			fmt.Sprintf("%s sets auth_mode to %s, with which minions cannot follow a new key", setting.Origin, setting),
			finding.Manual("remove that setting and restart salt-master. It can come back after the rotation"))
	}
	return nil
}

// NextKeyOptions say how the next pair is made.
type NextKeyOptions struct {
	// Given, unless nil, is the file of the private key, as another master has made it.
	Given []byte
	// Passphrase gives that of the present key, if it is encrypted and key_pass does not open it.
	Passphrase keys.Passphrase
}

// PrepareNextKey makes the next pair beside the present one, and starts a new record. A pair that is there is kept.
func (s Master) PrepareNextKey(options NextKeyOptions, mode keydir.Mode) (keydir.Repair, error) {
	record, stage, err := s.Rotation()
	if err != nil || stage == Prepared && options.Given == nil {
		return keydir.Repair{}, err
	}
	present, passphrase, err := s.openOwnKey(options.Passphrase)
	if err != nil {
		return keydir.Repair{}, err
	}
	next, err := s.chooseNextKey(present, passphrase, options.Given)
	if err != nil || stage == Prepared && record.Key.To.IsOf(next) {
		return keydir.Repair{}, err
	}
	private, err := next.PrivatePEM()
	if passphrase != nil {
		private, err = next.EncryptedPEM(passphrase)
	}
	if err == nil && !mode.DryRun {
		change := KeyChange{FingerprintOf(present), FingerprintOf(next)}
		err = s.Update(func(r *MasterRecord) { *r = MasterRecord{Key: change, PrivateDigest: fileDigest(private)} })
	}
	if err != nil {
		return keydir.Repair{}, err
	}
	return edit(s.m, s.d.Path, mode, func(e editor) error {
		return errors.Join(e.writeForRotation(s.d, nextMasterKeyName+".pem", private, "the next private key"),
			e.writeForRotation(s.d, nextMasterKeyName+".pub", next.PublicPEM(), "the next public key"))
	})
}

// openOwnKey returns the master's private key, and its passphrase if it has one.
func (s Master) openOwnKey(ask keys.Passphrase) (key *keys.Key, passphrase []byte, err error) {
	own := s.d.ownPair(s.m)
	if key = own.private.Key; errors.Is(own.private.Damage, keys.ErrEncrypted) {
		if passphrase = []byte(s.d.config.Text("key_pass", "")); bytes.HasPrefix(passphrase, []byte("sdb://")) {
			if passphrase, err = ask(); err != nil {
				return nil, nil, fmt.Errorf("only Salt can look up key_pass in sdb, so %w", err)
			}
		}
		if key, err = keys.Parse(own.private.Data, func() ([]byte, error) { return passphrase, nil }); err != nil {
			return nil, nil, finding.Invalidf("%s cannot be opened: %w", own.private.Path, err)
		}
	}
	if key == nil || !own.public.Holds(key) {
		return nil, nil, finding.Refuse(finding.Refused, own.private.Path,
			fmt.Sprintf("%s and %s are not a sound key pair, so there is no key to announce the next one with",
				own.private.Path, own.public.Path),
			finding.NeedsPerson.Remedy(finding.Do("see what is wrong").By(s.m.Nodetrust("doctor"))))
	}
	return key, passphrase, nil
}

func (s Master) chooseNextKey(present *keys.Key, passphrase, given []byte) (*keys.Key, error) {
	if given == nil {
		return s.d.generateSuccessor(present)
	}
	key, err := keys.Parse(given, func() ([]byte, error) { return passphrase, nil })
	switch {
	case err != nil:
		return nil, finding.Invalidf("--key-file: %w", err)
	case key.Signer() == nil || key.Algorithm != keys.RSA || key.Bits < defaultBits:
		return nil, finding.Invalidf("--key-file must contain a private RSA key of at least %d bits", defaultBits)
	case key.Same(present):
		return nil, finding.Invalidf("--key-file contains the key that this master has now")
	}
	return key, nil
}

// Swap puts the next pair in the place of the master's own, which goes to the backups. The master must be stopped:
// it keeps its private key in memory, but reads the public one at each sign-in.
func (s Master) Swap(record MasterRecord, mode keydir.Mode) (keydir.Repair, error) {
	return edit(s.m, s.d.Path, mode, func(e editor) error {
		next := s.d.nextMasterPair(s.m)
		if !record.isOf(next) {
			return fmt.Errorf("%s is not the key that the minions were told of. Restore it, and the public key "+
				"beside it", next.private.Path)
		}
		if err := e.installPair(s.d, s.d.ownPair(s.m), next.private.Data, next.public.Data); err != nil {
			return err
		}
		if !s.usesStoredSignature() {
			return nil
		}
		return e.installNextSignature(s, next)
	})
}

// installNextSignature stores a signature of the next key: the operator's, or one by the signing key that is here.
func (e editor) installNextSignature(s Master, next pair) error {
	stored := s.storedSignature()
	wanted := stored
	wanted.presented = next
	if wanted.isGood() {
		return nil
	}
	brought := keydir.Read(e.m, s.d.rotationPath(e.m, nextMasterKeyName+".sig"))
	wanted.signature, _ = decodeBase64(string(brought.Data))
	if !wanted.isGood() && wanted.canBeMade() && !stored.isByAnotherKey() {
		var err error
		if wanted.signature, err = s.signingAlgorithm().Sign(wanted.signer.private.Key, next.public.Data); err != nil {
			return err
		}
	}
	if !wanted.isGood() {
		return finding.Refuse(finding.Refused, stored.file.Path,
			"the master sends a stored signature of its key, and nodetrust has no signing key to make one of the next",
			finding.Manual(fmt.Sprintf("sign %s where the signing key is, and save the signature in base64 as %s. "+
				"It must verify with %s", next.public.Path, brought.Path, stored.signer.public.Path)))
	}
	target, err := e.prepareDir(s.d)
	if err != nil {
		return err
	}
	content := target.publicKey(append(base64.StdEncoding.AppendEncode(nil, wanted.signature), '\n'))
	return e.Install(stored.file, content, s.d.Path, "the signature of the new key")
}

func (s Master) signingAlgorithm() wire.Signing {
	return wire.Signing(s.d.config.Text("publish_signing_algorithm", string(wire.DefaultSigning)))
}

// RetireOldKey destroys the backups of the pair that was replaced, and the spare copy of the new one.
func (s Master) RetireOldKey(record MasterRecord, mode keydir.Mode) (keydir.Repair, error) {
	return edit(s.m, s.d.Path, mode, func(e editor) error {
		dir := s.m.Join(s.d.Path, plan.BackupDir)
		backups, err := s.m.ReadDir(dir)
		if err != nil && !machine.IsAbsent(err) {
			return err
		}
		own, signature := s.d.ownPair(s.m), s.m.Base(s.d.signaturePath(s.m, s.version))
		for _, backup := range backups {
			f, original := keydir.Read(s.m, s.m.Join(dir, backup.Name)), plan.OriginalName(backup.Name)
			isEncrypted := errors.Is(f.Damage, keys.ErrEncrypted) && original == s.m.Base(own.private.Path)
			if record.Key.From.IsOf(f.Key) || isEncrypted || original == signature {
				if err := e.Remove(f.Path, "the old key"); err != nil {
					return err
				}
			}
		}
		return e.Purge(s.m.Join(s.d.Path, rotationDirName), func(name string) bool {
			return strings.HasPrefix(name, nextMasterKeyName+".")
		})
	})
}
