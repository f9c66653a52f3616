package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// Action is the verb of a change.
type Action string

// The actions on files and vault entries. A library adds its own for other changes.
const (
	Create  Action = "create"
	Replace Action = "replace"
	Remove  Action = "remove"
	Move    Action = "move"
	BackUp  Action = "back-up"
	MakeDir Action = "make-directory"
)

// Change is what the operator is told of a step. It never holds a secret, and decides nothing.
type Change struct {
	Action Action `json:"action"`
	Path   string `json:"path"`
	Detail string `json:"detail"`
}

// Transition is one step of a plan. It takes one target from one state to another. Its JSON holds no secret.
type Transition struct {
	// Changes has one entry for each attribute that the step sets, and none if it only prepares the next step.
	Changes []Change `json:"changes,omitempty"`
	Target  Target   `json:"target"`
	Before  State    `json:"before"`
	After   State    `json:"after"`
	// Secret says that the bytes must be kept from other accounts.
	Secret bool `json:"secret,omitempty"`
	// Contested says that a running service also writes the file, so the step fails if that has come first.
	Contested bool `json:"contested,omitempty"`
	// OnlyCopy says that the bytes exist nowhere else, as with a new key, so a reversal moves them to a backup.
	OnlyCopy bool `json:"only_copy,omitempty"`
	// Protects is the bytes that a change of access closes. A reversal opens no others.
	Protects Digest `json:"protects,omitempty"`

	// data is the bytes that After.Digest stands for.
	data []byte
	// sameAs is the file of which the target is to be a hard link, if any.
	sameAs string
	// movesFrom is the file that is renamed to the target, if any. The next step, which isMoved, records its removal.
	movesFrom string
	isMoved   bool
	// batch, unless zero, is the same for neighbouring steps that may reach the disk in any order.
	batch int
	// examined is the file whose permissions were judged. It is zero if an earlier step replaces that file.
	examined machine.FileID
	// isUnfrozen says that the builder has seen that the target can be changed.
	isUnfrozen bool
}

// Kind says what a step changes.
type Kind string

// The kinds of target.
const (
	// File is a regular file, or a link or special file that is to be removed.
	File      Kind = "file"
	Directory Kind = "directory"
	// Permissions is the owner, mode and POSIX ACL of a path.
	Permissions Kind = "permissions"
	// DACL is the owner, group and DACL of a path on Windows.
	DACL          Kind = "dacl"
	RegistryValue Kind = "registry-value"
	VaultEntry    Kind = "vault-entry"
)

// Target is the one thing that a step changes.
type Target struct {
	Kind Kind
	// Path is a path with its links resolved, a key below HKLM, or the name of a vault entry.
	Path string
	// Value is the name of a registry value.
	Value string
}

// String names the target as the operator knows it.
func (t Target) String() string {
	if t.Kind == RegistryValue {
		return `HKLM\` + t.Path + `\` + t.Value
	}
	return t.Path
}

// storedTarget is a Target in JSON, which can hold a path that is not UTF-8 only as bytes.
type storedTarget struct {
	Kind      Kind   `json:"kind"`
	Path      string `json:"path"`
	PathBytes []byte `json:"path_bytes,omitempty"`
	Value     string `json:"value,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (t Target) MarshalJSON() ([]byte, error) {
	stored := storedTarget{Kind: t.Kind, Path: t.Path, Value: t.Value}
	if !utf8.ValidString(t.Path) {
		stored.PathBytes = []byte(t.Path)
	}
	return json.Marshal(stored)
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *Target) UnmarshalJSON(data []byte) error {
	var stored storedTarget
	err := json.Unmarshal(data, &stored)
	*t = Target{Kind: stored.Kind, Path: cmp.Or(string(stored.PathBytes), stored.Path), Value: stored.Value}
	return err
}

// Digest is the SHA-256 of some bytes, in hexadecimal.
type Digest string

func digestOf(data []byte) Digest { return Digest(fmt.Sprintf("%x", sha256.Sum256(data))) }

// short is enough of a digest to tell the backups of one file apart.
func (d Digest) short() string { return string(d[:12]) }

// State is what a target is like at one time. The zero State is a target that does not exist.
type State struct {
	Exists bool `json:"exists"`
	// Type is what stands at the path of a File or Directory.
	Type machine.Kind `json:"type,omitempty"`
	// Digest is of a file's bytes, a registry value's text or a vault entry's secret.
	// It is empty for a file that is too large to read, or closed to the caller.
	Digest Digest `json:"digest,omitempty"`
	// Link is where a symbolic link points.
	Link machine.ExactName `json:"link,omitempty"`
	// Backup names the file or vault entry that keeps a copy of the bytes, if the plan has one.
	Backup machine.ExactName `json:"backup,omitempty"`
	// Attributes come back with a file's bytes. A change to them alone is no change to the file.
	Attributes []machine.Attribute `json:"attributes,omitempty"`
	Access
	Entry
}

// Access is who may do what with a path.
type Access struct {
	// Owner is nil on Windows, and for a new file that the system gives to the caller.
	Owner *machine.Owner `json:"owner,omitempty"`
	Mode  machine.Mode   `json:"mode,omitempty"`
	ACL   machine.ACL    `json:"acl,omitempty"`
	// Descriptor is the Windows owner, group and DACL, in SDDL.
	Descriptor string `json:"descriptor,omitempty"`
	// SystemSetsACL says that ACL and Descriptor are not known ahead, since a new file may inherit them.
	SystemSetsACL bool `json:"system_sets_acl,omitempty"`
}

// Entry is what a registry value or a vault entry has besides its bytes.
type Entry struct {
	// Name is in the letter case that Windows holds, which matters to conjur-puppet.
	Name     string `json:"name,omitempty"`
	IsDWORD  bool   `json:"dword,omitempty"`
	User     string `json:"user,omitempty"`
	NullUser bool   `json:"null_user,omitempty"`
	// Text is a registry value. Those that nodetrust changes are settings, and no secrets.
	Text string `json:"text,omitempty"`
}

// Matches reports whether what Observe returned is the state that a step recorded.
func (s State) Matches(observed State) bool {
	return s.hasContentOf(observed) && s.allows(observed.Access)
}

// hasContentOf is Matches without regard to access.
func (s State) hasContentOf(observed State) bool {
	return s.Exists == observed.Exists && s.Type == observed.Type && s.Digest == observed.Digest &&
		s.Link == observed.Link && s.Entry == observed.Entry
}

func (a Access) hasOwnerOf(observed Access) bool {
	return a.Owner == nil || observed.Owner == nil || *a.Owner == *observed.Owner
}

// allows compares all but what the step left to the system, and the mode on a system that has none.
func (a Access) allows(observed Access) bool {
	sameMode := observed.Owner == nil || a.Mode == observed.Mode
	sameACL := a.SystemSetsACL || slices.Equal(a.ACL, observed.ACL) && a.Descriptor == observed.Descriptor
	return a.hasOwnerOf(observed) && sameMode && sameACL
}

// IsWhole reports whether a step that was read from a file has all that taking it back relies on.
func (s Transition) IsWhole(system machine.OS) bool {
	switch s.Target.Kind {
	case Permissions:
		return system.IsAbs(s.Target.Path) && s.Before.Owner != nil && s.After.Owner != nil
	case DACL:
		return system.IsAbs(s.Target.Path) && s.Before.Descriptor != "" && s.After.Descriptor != ""
	case Directory:
		return system.IsAbs(s.Target.Path) && s.Before.Exists != s.After.Exists
	case File:
		return system.IsAbs(s.Target.Path) && s.hasContent()
	case RegistryValue, VaultEntry:
		return s.Target.Path != "" && s.hasContent()
	}
	return false
}

func (s Transition) hasContent() bool {
	isDescribed := func(state State) bool { return state.Exists == (state.Digest != "" || state.Link != "") }
	return (s.Before.Exists || s.After.Exists) && isDescribed(s.Before) && isDescribed(s.After)
}
