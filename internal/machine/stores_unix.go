//go:build unix

package machine

import (
	"strconv"
)

func systemStores() (Registry, Vault) { return nil, nil }

func (m *Machine) systemCaller() (Account, error) {
	uid := callerOwner().UID
	user, err := m.UserByID(uid)
	if IsAbsent(err) {
		return Account{Name: strconv.Itoa(int(uid))}, nil
	}
	return Account{Name: user.Name}, err
}
