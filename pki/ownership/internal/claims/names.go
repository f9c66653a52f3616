package claims

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
	"github.com/nodetrust/nodetrust/internal/truth"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/catalog"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/runs"
)

// names ties users and groups to their numbers. What the catalog and the reports say comes
// first, since they may be from another machine than the one that is examined.
type names struct {
	m                  *machine.Machine
	catalog            *catalog.Catalog
	numbers, byNumbers map[Attribute]map[string]string
}

func newNames(m *machine.Machine, c *catalog.Catalog, history *runs.History) *names {
	n := &names{m: m, catalog: c, numbers: map[Attribute]map[string]string{Owner: {"root": "0"}, Group: {"root": "0"}}}
	for _, r := range c.Resources {
		name := cmp.Or(r.Text("name"), r.Title)
		if r.Type == "User" && r.Text("uid") != "" {
			n.numbers[Owner][name] = r.Text("uid")
		} else if r.Type == "Group" && r.Text("gid") != "" {
			n.numbers[Group][name] = r.Text("gid")
		}
	}
	n.byNumbers = map[Attribute]map[string]string{Owner: {}, Group: {}}
	for attribute, numbers := range n.numbers {
		maps.Copy(numbers, history.IDs[attribute])
		for name, number := range numbers {
			if known := n.byNumbers[attribute][number]; known == "" || name < known {
				n.byNumbers[attribute][number] = name
			}
		}
	}
	return n
}

func asNumber(value string) (uint32, bool) {
	number, err := strconv.ParseUint(value, 10, 32)
	return uint32(number), err == nil
}

// onMachine returns the machine's number for a name, or "".
func (n *names) onMachine(attribute Attribute, name string) string {
	if attribute == Owner {
		if user, err := n.m.User(name); err == nil {
			return fmt.Sprint(user.UID)
		}
	} else if group, err := n.m.Group(name); err == nil {
		return fmt.Sprint(group.GID)
	}
	return ""
}

// same reports whether two values mean one account. It is Maybe for a name whose number is not known.
func (n *names) same(attribute Attribute, a, b string) truth.Value {
	if a == b || n.m.IsWindows() {
		return truth.Of(a == b || n.windowsKey(a) == n.windowsKey(b))
	}
	_, aIsNumber := asNumber(a)
	_, bIsNumber := asNumber(b)
	switch numbers := n.numbers[attribute]; {
	case aIsNumber && bIsNumber:
		return truth.No
	case aIsNumber:
		return n.hasNumber(attribute, b, a)
	case bIsNumber:
		return n.hasNumber(attribute, a, b)
	case numbers[a] != "" && numbers[b] != "":
		return truth.Of(numbers[a] == numbers[b])
	}
	number := n.onMachine(attribute, a)
	return truth.Of(number != "" && number == n.onMachine(attribute, b))
}

func (n *names) hasNumber(attribute Attribute, name, number string) truth.Value {
	known := n.numbers[attribute][name]
	if known == "" {
		known = n.onMachine(attribute, name)
	}
	switch {
	case known != "":
		return truth.Of(known == number)
	case attribute == Group && name == "wheel" && number == "0":
		return truth.Yes // as on the BSDs
	case n.byNumbers[attribute][number] != "" || n.m.IsMounted() && n.nameOf(attribute, number) != number:
		return truth.No
	}
	return truth.Maybe
}

func (n *names) windowsKey(name string) string {
	if sid, known := sddl.WellKnown(name); known {
		return string(sid)
	}
	if n.m.Security != nil {
		if sid, err := n.m.Security.SID(name); err == nil {
			return string(sid)
		}
	}
	return strings.ToLower(name[strings.LastIndex(name, `\`)+1:])
}

// nameOf returns a number's name where one is known, and anything else as it is.
func (n *names) nameOf(attribute Attribute, value string) string {
	number, isNumber := asNumber(value)
	switch known := n.byNumbers[attribute][value]; {
	case !isNumber:
		return value
	case known != "":
		return known
	case attribute == Owner:
		return n.m.UserName(machine.UID(number))
	}
	return n.m.GroupName(machine.GID(number))
}

// loginGroup is what `chown user:` sets. For an unknown user it is the group of the same name, as useradd makes it.
func (n *names) loginGroup(name string) string {
	name = n.nameOf(Owner, name)
	if r := n.catalog.Find("User[" + name + "]"); r != nil && r.Text("gid") != "" {
		return r.Text("gid")
	}
	if user, err := n.m.User(name); err == nil {
		return n.m.GroupName(user.GID)
	}
	return name
}
