package machine

import "os/user"

// libcRecord asks Open Directory, which Go reaches on macOS without cgo. There is no getent.
func libcRecord(q query) (record, error) {
	lookUpUser, lookUpGroup := user.Lookup, user.LookupGroup
	if q.field == idField {
		lookUpUser, lookUpGroup = user.LookupId, user.LookupGroupId
	}
	if q.table == groupTable {
		if group, err := lookUpGroup(q.key); err == nil {
			return record{group.Name, "", group.Gid, ""}, nil
		}
	} else if account, err := lookUpUser(q.key); err == nil {
		return record{account.Username, "", account.Uid, account.Gid, "", account.HomeDir}, nil
	}
	return nil, unknownAccountError(q)
}
