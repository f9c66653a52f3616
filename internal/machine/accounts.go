package machine

import (
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// User is a Unix account, with its primary group.
type User struct {
	Name string
	Owner
	Home string
}

// Group is a Unix group.
type Group struct {
	Name string
	GID  GID
}

// database is an account table, by the name that /etc and getent both use.
type database string

const (
	passwdTable database = "passwd"
	groupTable  database = "group"
)

// record is a line of either table. Both start: name, password, id.
type record []string

const nameField, idField = 0, 2

type query struct {
	table database
	field int
	key   string
}

type accounts struct {
	tables  parallel.Memo[database, []record]
	answers parallel.Memo[query, record]
}

// unknownAccountError is an IsAbsent error.
type unknownAccountError query

func (e unknownAccountError) Error() string {
	if e.table == groupTable {
		return fmt.Sprintf("the machine has no group %q", e.key)
	}
	return fmt.Sprintf("the machine has no user %q", e.key)
}

func (unknownAccountError) Is(target error) bool { return target == fs.ErrNotExist }

// User finds an account by name. One that the machine lacks is an IsAbsent error.
func (m *Machine) User(name string) (User, error) {
	return userOf(m.lookUp(query{passwdTable, nameField, name}))
}

// UserByID finds an account by number.
func (m *Machine) UserByID(uid UID) (User, error) {
	return userOf(m.lookUp(query{passwdTable, idField, decimal(uid)}))
}

// Group finds a group by name.
func (m *Machine) Group(name string) (Group, error) {
	r, err := m.lookUp(query{groupTable, nameField, name})
	if err != nil {
		return Group{}, err
	}
	return Group{Name: r[nameField], GID: GID(r.number(idField))}, nil
}

// UserName is an account's name, or its number if it has none.
func (m *Machine) UserName(uid UID) string {
	if user, err := m.UserByID(uid); err == nil {
		return user.Name
	}
	return decimal(uid)
}

// GroupName is a group's name, or its number if it has none.
func (m *Machine) GroupName(gid GID) string {
	if r, err := m.lookUp(query{groupTable, idField, decimal(gid)}); err == nil {
		return r[nameField]
	}
	return decimal(gid)
}

func decimal[ID UID | GID](id ID) string { return strconv.FormatUint(uint64(id), 10) }

// GroupsOf returns the user's primary and supplementary groups, sorted.
func (m *Machine) GroupsOf(user User) ([]GID, error) {
	table, err := m.table(groupTable)
	if err != nil {
		return nil, err
	}
	gids, err := m.directoryGroups(user.Name)
	gids = append(gids, user.GID)
	for _, group := range table {
		if slices.Contains(strings.Split(group[3], ","), user.Name) {
			gids = append(gids, GID(group.number(idField)))
		}
	}
	slices.Sort(gids)
	return slices.Compact(gids), err
}

func userOf(r record, err error) (User, error) {
	if err != nil {
		return User{}, err
	}
	user := User{Name: r[nameField], Owner: Owner{UID: UID(r.number(idField)), GID: GID(r.number(3))}}
	if len(r) > 5 {
		user.Home = r[5]
	}
	return user, nil
}

func (r record) number(field int) uint32 {
	n, _ := strconv.ParseUint(r[field], 10, 32) // parseRecords has checked it
	return uint32(n)
}

func parseRecords(table database, data []byte) []record {
	isNumber := func(s string) bool { _, err := strconv.ParseUint(s, 10, 32); return err == nil }
	var records []record
	for _, line := range text.Lines(data) {
		r := record(strings.Split(line, ":"))
		if len(r) >= 4 && !strings.HasPrefix(line, "#") && isNumber(r[idField]) &&
			(table == groupTable || isNumber(r[3])) {
			records = append(records, r)
		}
	}
	return records
}

// table returns the machine's own file, after which root is 0 even if the file does not say so.
func (m *Machine) table(name database) ([]record, error) {
	return m.accounts.tables.Get(name, func() ([]record, error) {
		data, err := m.ReadFile("/etc/"+string(name), limit.Settings)
		root := record{"root", "", "0", "0", "", "/root"}
		if name == groupTable {
			root = record{"root", "", "0", ""}
		}
		return append(parseRecords(name, data), root), ignoreAbsent(err)
	})
}

func (m *Machine) lookUp(q query) (record, error) {
	return m.accounts.answers.Get(q, func() (record, error) {
		table, err := m.table(q.table)
		found, isThere := lists.Find(table, func(r record) bool { return r[q.field] == q.key })
		if isThere || err != nil {
			return found, err
		}
		return m.directoryRecord(q)
	})
}
