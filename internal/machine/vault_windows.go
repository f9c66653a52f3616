package machine

import (
	"bytes"
	"errors"
	"runtime"
	"unsafe"

	"github.com/danieljoos/wincred"
	"golang.org/x/sys/windows"
)

type systemVault struct{}

func vaultError(err error) error {
	if errors.Is(err, windows.ERROR_NO_SUCH_LOGON_SESSION) {
		return ErrNoVault
	}
	return pathError("Credential Manager", err)
}

// takeTurn keeps other runs of nodetrust out of the vault until its result is called. Windows
// makes each call atomic, but under Wine a listing that meets a write fails or crashes.
// A turn that cannot be had in time is therefore done without.
func takeTurn() (end func()) {
	const patienceMilliseconds = 10_000
	mutex, _ := windows.CreateMutex(nil, false, windows.StringToUTF16Ptr(`Local\nodetrust-vault`))
	if mutex == 0 {
		return func() {}
	}
	runtime.LockOSThread() // a mutex belongs to a thread
	_, _ = windows.WaitForSingleObject(mutex, patienceMilliseconds)
	return func() {
		_, _ = windows.ReleaseMutex(mutex), windows.CloseHandle(mutex)
		runtime.UnlockOSThread()
	}
}

// credentialW is Windows' CREDENTIALW.
type credentialW struct {
	_, kind   uint32
	target, _ *uint16
	_         windows.Filetime
	blobSize  uint32
	blob      *byte
	persist   wincred.CredentialPersistence
	_         uint32
	_, _      uintptr
	user      *uint16
}

const genericCredential = 1

// List calls Windows itself, since wincred hides an entry's type and a NULL user name,
// and conjur-puppet trips over the latter.
func (systemVault) List() ([]Credential, error) {
	defer takeTurn()()
	advapi := windows.NewLazySystemDLL("advapi32.dll")
	var count uint32
	var entries **credentialW
	if ok, _, err := advapi.NewProc("CredEnumerateW").
		Call(0, 0, uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(&entries))); uint32(ok) == 0 {
		if errors.Is(err, windows.ERROR_NOT_FOUND) {
			return nil, nil
		}
		return nil, vaultError(err)
	}
	defer func() { _, _, _ = advapi.NewProc("CredFree").Call(uintptr(unsafe.Pointer(entries))) }()
	credentials := make([]Credential, count)
	for i, entry := range unsafe.Slice(entries, count) {
		credentials[i] = Credential{
			Target: windows.UTF16PtrToString(entry.target), User: windows.UTF16PtrToString(entry.user),
			NullUser: entry.user == nil, Foreign: entry.kind != genericCredential,
			EndsAtLogoff: entry.persist == wincred.PersistSession,
		}
		if entry.blob != nil {
			credentials[i].Blob = bytes.Clone(unsafe.Slice(entry.blob, entry.blobSize))
		}
	}
	return credentials, nil
}

func (systemVault) Write(credential Credential) error {
	defer takeTurn()()
	entry := wincred.NewGenericCredential(credential.Target)
	entry.UserName, entry.CredentialBlob, entry.Persist = credential.User, credential.Blob, wincred.PersistLocalMachine
	return vaultError(entry.Write())
}

func (systemVault) Delete(target string) error {
	defer takeTurn()()
	if err := wincred.NewGenericCredential(target).Delete(); !errors.Is(err, windows.ERROR_NOT_FOUND) {
		return vaultError(err)
	}
	return nil
}
