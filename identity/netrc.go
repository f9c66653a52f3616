package identity

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/conjur/appliance"
	"github.com/nodetrust/nodetrust/internal/conjur/netrc"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// netrcContents is a netrc file, which may not exist.
type netrcContents struct {
	*scope
	path   string
	exists bool
	data   []byte
	file   netrc.File
}

func (s *scope) readNetrc(path string) (netrcContents, error) {
	data, err := s.m.ReadFile(path, limit.Settings)
	if machine.IsAbsent(err) {
		return netrcContents{scope: s, path: path}, nil
	}
	return netrcContents{scope: s, path: path}.holding(data), err
}

func (n netrcContents) holding(data []byte) netrcContents {
	n.exists, n.data, n.file = true, data, netrc.Parse(data)
	return n
}

func (n netrcContents) entries() []entry {
	entries := make([]entry, 0, len(n.file.Entries))
	for _, e := range n.file.Entries {
		if !e.IsDefault {
			entries = append(entries, entry{
				Identity: Identity{e.Login, e.Password}, name: e.Name, line: e.Line,
				garbled: !isPrintableASCII(e.Password), encoding: text.EncodingOf(n.data),
			})
		}
	}
	return entries
}

func (n netrcContents) parseError() error { return n.invalid(n.file.ParseError) }

func (n netrcContents) invalid(err error) error {
	if err == nil {
		return nil
	}
	return finding.Invalidf("%s does not parse: %w", n.path, err)
}

func (n netrcContents) ask(r reader, own []entry) []Answer {
	got, err := n.readAs(r)
	a := Answer{Client: r.String(), Outcome: Unusable, Login: got.Login, got: Identity{got.Login, got.Password}}
	a.Name = text.WithoutCredentials(got.Name)
	named := where(own, func(e entry) bool { return e.name == got.Name })
	switch {
	case errors.Is(err, netrc.ErrEncoding):
		a.set(Fails, finding.IdentityEncoding, "cannot read the file: %s", err)
	case err != nil:
		a.set(Fails, finding.IdentityConfig, "cannot read the file: %s", err)
	case got == netrc.Reading{}:
		n.explainAbsence(&a, r, own)
	case slices.ContainsFunc(named, func(e entry) bool { return e.isWhole() && e.Identity == a.got }):
		a.Outcome = Found
	case got.Name == "default":
		a.set(Unusable, finding.IdentityName,
			"looks up %s, and falls back on the default entry (%s)", r.exactName(Netrc), got.Login)
	case len(named) == 0:
		a.set(Unusable, finding.IdentityAmbiguous, "takes %s (%s), which belongs to a different appliance", a.Name,
			got.Login)
	case slices.ContainsFunc(named, func(e entry) bool { return e.Login == strings.Trim(got.Login, `"'`) }):
		a.set(Unusable, finding.IdentityEncoding,
			"gets a garbled key or login from %s, because it keeps quotes or drops backslashes", a.Name)
	default:
		a.set(Unusable, finding.IdentityName, "reads two entries as one, and ends up with the login %s", got.Login)
	}
	return []Answer{a}
}

func (n netrcContents) readAs(r reader) (netrc.Reading, error) {
	switch {
	case r.program == conjurAPIGo:
		return netrc.AsGo(n.data, r.exactName(Netrc))
	case r.program == ansible:
		return netrc.AsAnsible(n.data, r.exactName(Netrc))
	case r.program == pythonCLI:
		return netrc.AsPythonCLI(n.data, r.appliance.Raw)
	case r.appliance.PuppetRaises():
		return netrc.Reading{}, errBadForRuby
	}
	return netrc.AsPuppet(n.data, func(name string) bool { return r.appliance.PuppetAccepts(name, false) })
}

func (n netrcContents) explainAbsence(a *Answer, r reader, own []entry) {
	accepted := func(e entry) bool { return e.isWhole() && r.appliance.PuppetAccepts(e.name, false) }
	switch {
	case r.program == pythonCLI:
		a.set(NotFound, finding.IdentityName, "looks for a name that contains %s", r.appliance.Raw)
	case r.program != conjurPuppet:
		a.set(NotFound, finding.IdentityName, "looks up only %s", r.exactName(Netrc))
	case !slices.ContainsFunc(own, accepted):
		a.set(NotFound, finding.IdentityName, "looks for a name such as %s", r.appliance.PuppetName())
	case text.EncodingOf(n.data) == text.UTF8BOM:
		a.set(NotFound, finding.IdentityEncoding,
			"misses the first line, because the file starts with a byte order mark (BOM)")
	default:
		a.set(NotFound, finding.IdentityName, "needs each keyword in lower case and on its own line")
	}
}

func (n netrcContents) put(e edit) (contents, []step, error) {
	names := n.names()
	var dropped []entry
	for _, old := range e.own {
		isLookedUp := strings.HasSuffix(n.plainName(old.name), "/authn")
		switch stale := old.Identity != e.Identity; {
		case slices.Contains(names, old.name):
		case stale && old.kinship == appliance.Same && isLookedUp:
			// A client with another spelling of the URL reads it, and needs the new key too.
			names = append(names, old.name)
		case stale && (e.tidy || old.kinship >= appliance.HostPort),
			e.tidy && !isLookedUp && n.readers.puppetAccepts(old.name, Netrc):
			dropped = append(dropped, old)
		}
	}
	after := n.edited(e.Identity, names, n.picker(dropped))
	if after.file.Damage != nil {
		return nil, nil, n.invalid(cmp.Or(n.file.Damage, after.file.Damage))
	}
	if bytes.Equal(after.data, n.data) {
		return n, nil, nil
	}
	replaced := where(e.own, func(old entry) bool { return slices.Contains(names, old.name) })
	lost := where(append(replaced, dropped...), func(old entry) bool { return old.holdsOtherKey(e.Identity) })
	detail := e.Login + " under " + text.Join(names)
	if len(dropped) > 0 {
		detail += ", in place of " + describe(dropped)
	}
	p := plan.New(n.m)
	err := cmp.Or(n.backUp(p, lost), n.write(p, after.data, detail))
	return after, p.Steps(), err
}

// edited changes values where they stand if that serves as many readers as writing the entries anew.
func (n netrcContents) edited(id Identity, names []string, drop func(netrc.Entry) bool) netrcContents {
	shadows := func(e netrc.Entry) bool {
		return n.readers.puppetAccepts(e.Name, Netrc) || n.appliance.PuppetAccepts(e.Name, false)
	}
	anew := n.holding(n.file.Put(names, id.Login, id.Key, drop, shadows))
	if data, ok := n.file.Update(names, id.Login, id.Key, drop); ok {
		if inPlace := n.holding(data); inPlace.countServed(id) >= anew.countServed(id) {
			return inPlace
		}
	}
	return anew
}

func (n netrcContents) countServed(id Identity) int {
	return len(where(n.readers, func(r reader) bool {
		got, _ := n.readAs(r)
		return Identity{got.Login, got.Password} == id
	}))
}

// picker recognises entries in the parsed file. Two can share a line, but then not a name and key too.
func (n netrcContents) picker(entries []entry) func(netrc.Entry) bool {
	type mark struct {
		line      int
		name, key string
	}
	picked := map[mark]bool{}
	for _, e := range entries {
		picked[mark{e.line, e.name, e.Key}] = true
	}
	return func(e netrc.Entry) bool { return picked[mark{e.Line, e.Name, e.Password}] }
}

func (n netrcContents) write(p *plan.Plan, data []byte, detail string) error {
	if encoding := text.EncodingOf(n.data); encoding != text.Plain {
		detail += "; the file was " + string(encoding) + " and becomes plain UTF-8"
	}
	err := p.Write(n.path, machine.Content{Data: data, Secret: true}, detail)
	return cmp.Or(err, limit.Settings.Check(n.path, int64(len(data))))
}

// backUp keeps replaced entries as a netrc of their own. A copy of the whole file would spread other secrets.
func (n netrcContents) backUp(p *plan.Plan, lost []entry) error {
	if len(lost) == 0 {
		return nil
	}
	var data []byte
	for _, e := range lost {
		data = append(data, netrc.Format(e.name, cmp.Or(e.Login, "unknown"), e.Key)...)
	}
	return p.BackUpPart(n.path, data, "the old key of "+describe(lost))
}

func (n netrcContents) remove(entries []entry) ([]step, error) {
	p := plan.New(n.m)
	if len(entries) > 0 {
		if err := n.write(p, n.file.Remove(n.picker(entries)), "without "+describe(entries)); err != nil {
			return nil, err
		}
	}
	if n.options.Name != "" {
		return p.Steps(), nil
	}
	err := n.removeBackups(p, n, everyEntry, "an old key")
	return p.Steps(), err
}

// checkWritable shows that there is room for the file to grow, and that it can be replaced as it stands.
func (n netrcContents) checkWritable() error {
	const roomForEntries = 8 << 10
	dir, err := n.lockDir()
	if err != nil {
		return err
	}
	scratch := n.m.Join(dir, ".nodetrust-tmp-probe")
	filler := machine.Content{Data: make([]byte, len(n.data)+roomForEntries), Secret: true}
	if err := cmp.Or(n.m.Sweep(scratch), n.m.WriteFile(scratch, filler), n.m.Remove(scratch)); err != nil || !n.exists {
		return err
	}
	return n.m.WriteFile(n.path, machine.Content{Data: n.data}) // It keeps the mode that it has.
}
