package machine

import (
	"errors"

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

func (systemVault) List() ([]Credential, error) {
	entries, err := wincred.List()
	if err != nil {
		return nil, vaultError(err)
	}
	credentials := make([]Credential, len(entries))
	for i, entry := range entries {
		// The listing does not give an entry's type; a read of the generic one does.
		generic, err := wincred.GetGenericCredential(entry.TargetName)
		foreign := err != nil || generic.UserName != entry.UserName
		credentials[i] = Credential{Target: entry.TargetName, User: entry.UserName, Foreign: foreign, Blob: entry.CredentialBlob}
	}
	return credentials, nil
}

func (systemVault) Write(credential Credential) error {
	entry := wincred.NewGenericCredential(credential.Target)
	entry.UserName, entry.CredentialBlob, entry.Persist = credential.User, credential.Blob, wincred.PersistLocalMachine
	return vaultError(entry.Write())
}

func (systemVault) Delete(target string) error {
	if err := wincred.NewGenericCredential(target).Delete(); !errors.Is(err, windows.ERROR_NOT_FOUND) {
		return vaultError(err)
	}
	return nil
}
