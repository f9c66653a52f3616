package identity

import (
	"context"
	"slices"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/conjur/appliance"
	"github.com/nodetrust/nodetrust/internal/conjur/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// command starts a subcommand that works on the same appliance, store and clients.
func (s *scope) command(subcommand string) shell.Call { return s.commandWith(s.options, subcommand) }

// commandAt starts a subcommand that works on the same appliance in a given place.
func (s *scope) commandAt(place Place, subcommand string) shell.Call {
	if s.isInvokers(place) {
		s = &scope{m: s.m.WithoutAsSystem(), appliance: s.appliance}
	}
	return s.commandWith(Options{URL: s.appliance.Raw, Store: place.Store, Netrc: place.Path}, subcommand)
}

func (s *scope) commandWith(o Options, subcommand string) shell.Call {
	call := s.m.Nodetrust("identity", subcommand).
		Flag("url", o.URL).Flag("store", string(o.Store)).Flag("netrc", o.Netrc)
	for _, c := range o.Clients {
		call = call.Flag("client", c.String())
	}
	if subcommand == "enroll" || subcommand == "verify" { // These must reach the server as this call did.
		call = call.Flag("account", s.options.Account).Flag("cert-file", s.options.CertFile)
	}
	return call
}

// commandOptions are the options that command spells, so that an Op does just what the printed command does.
func (s *scope) commandOptions() Options {
	return Options{URL: s.options.URL, Store: s.options.Store, Netrc: s.options.Netrc, Clients: s.options.Clients}
}

func (s *scope) storeCommand(login string) shell.Call {
	return s.command("store").Flag("login", login).Flag("key-file", "FILE")
}

func (s *scope) enrollCommand(login string) shell.Call {
	return s.command("enroll").Flag("host-id", hostID(login)).Flag("token-file", "FILE")
}

// enrollAgain redeems a token only if the server accepts no key that the machine has for the login.
func (s *scope) enrollAgain(login string) shell.Call {
	return s.enrollCommand(login).Switch("verify", true)
}

func (s *scope) storeOrEnroll(enroll shell.Call) *finding.Remedy {
	return finding.NeedsPerson.Remedy(
		finding.Do("if you have the host's API key, store it").By(s.storeCommand("LOGIN")),
		finding.Do("otherwise, redeem a host factory token").By(enroll),
	)
}

// replaceDeadKey deletes nothing: the server gives the same answer to a good key with a wrong account or address.
func (s *scope) replaceDeadKey(login string) *finding.Remedy {
	steps := []finding.Step{finding.Do("if you have the current API key, store it").By(s.storeCommand(login))}
	if isHost(login) {
		steps = append(steps, finding.Do("otherwise, redeem a host factory token").By(s.enrollAgain(login)))
	}
	return finding.NeedsDecision.Remedy(steps...).WithCaveat("First make sure that the account is right, and that " +
		"the server allows this host's address. If not, the key may be good. Conjur's audit log says which it is.")
}

// copyKeyTo is the remedy for a place that holds another key for the login.
func (s *scope) copyKeyTo(place Place, login string) *finding.Remedy {
	return finding.NeedsDecision.Remedy(
		finding.Do("find out whether that key works").By(s.commandAt(place, "verify")),
		finding.Do("if it is rejected, print the other key").By(s.printKey()),
		pipeKeyInto(s.commandAt(place, "store"), login),
	)
}

func (s *scope) printKey() shell.Call { return s.commandAt(s.place, "find").Flag("field", "key") }

// pipeKeyInto is a step that replaces a key without losing it, since store keeps a backup.
func pipeKeyInto(store shell.Call, login string) finding.Step {
	return finding.Do("pipe that key into this command").By(store.Flag("login", login).Flag("key-file", "-"))
}

// chooseOne is the remedy for entries that hold different identities.
func (s *scope) chooseOne(whole []entry) *finding.Remedy {
	return finding.NeedsDecision.Remedy(keepWorkingEntry(whole, s.command)...)
}

// keepWorkingEntry tries each identity, and keeps one. The others go to a backup.
func keepWorkingEntry(whole []entry, command func(subcommand string) shell.Call) []finding.Step {
	const mostShown = 5
	var steps []finding.Step
	tried := map[Identity]bool{}
	for _, e := range whole {
		if !tried[e.Identity] && len(steps) < mostShown {
			steps = append(steps,
				finding.Do("find out whether this key works").By(command("verify").Flag("name", e.selector())))
		}
		tried[e.Identity] = true
	}
	keep := finding.Do("keep the entry that works, with its name in place of NAME").
		By(command("migrate").Flag("name", "NAME"))
	return append(steps, keep)
}

func (s *scope) mendByHand() *finding.Remedy {
	if s.place.Store == Vault {
		return finding.Decide("find out which program uses the entry that is not this identity. Have that program " +
			"store it anew under another name, and only then remove the old entry")
	}
	return finding.Manual("correct that line by hand, since nodetrust does not change other programs' entries")
}

func (s *scope) separateStores() *finding.Remedy {
	forGo := Options{URL: s.options.URL, Store: Netrc, Clients: []Client{{program: conjurAPIGo}}}
	return finding.NeedsDecision.Remedy(
		finding.Do("keep the vault for conjur-puppet, and give conjur-api-go a file").
			By(s.commandWith(forGo, "configure")),
		finding.Do("once the vault has the identity, copy it to that file").By(s.commandWith(forGo, "migrate")),
	)
}

// migrationTrial is a migration that was carried out on paper.
type migrationTrial struct {
	// left are the clients that would still not get the identity.
	left []Answer
	// migrate is nil if the migration cannot be made, or would change nothing.
	migrate *finding.Remedy
	// otherwise is the remedy for a client that the migration does not help.
	otherwise *finding.Remedy
}

func (s *scope) tryMigration(c contents, whole []entry) migrationTrial {
	switch {
	case holdDifferentIdentities(whole):
		return migrationTrial{otherwise: s.chooseOne(whole)}
	case s.appliance.Flaw != nil:
		return migrationTrial{otherwise: finding.Manual("correct the URL first")}
	}
	after, steps, err := c.put(edit{Identity: whole[0].Identity, own: s.ownEntries(c), tidy: true})
	refusal, isRefused := finding.Refusal(err)
	switch {
	case isRefused:
		return migrationTrial{otherwise: refusal.Remedy}
	case err != nil:
		return migrationTrial{otherwise: finding.Manual("correct the file by hand: " + err.Error())}
	case len(steps) == 0:
		return migrationTrial{otherwise: s.mendByHand()}
	}
	return migrationTrial{
		left:    where(s.askAll(after), func(a Answer) bool { return a.Outcome != Found }),
		migrate: s.migrate(whole), otherwise: s.mendByHand(),
	}
}

func (t migrationTrial) cures(fault Answer) bool {
	left := where(t.left, func(a Answer) bool { return a.program == fault.program })
	return t.migrate != nil && (len(left) == 0 || left[0].cause != fault.cause)
}

func (t migrationTrial) remedyFor(fault Answer) *finding.Remedy {
	if t.cures(fault) {
		return t.migrate
	}
	return t.otherwise
}

// migrate is the remedy that moves the one identity of these entries. It needs a decision
// where something else may be using an entry that would go.
func (s *scope) migrate(whole []entry) *finding.Remedy {
	call, op := s.migrating()
	switch {
	case slices.ContainsFunc(whole, mayBeAnotherServices):
		return onCondition("that login is Conjur's, and not that of another service on the same host", call, op)
	case !s.writesPair() && slices.ContainsFunc(whole, func(e entry) bool { return e.isPair }):
		return onCondition("no program reads conjur-api-go's pair in the vault, which would be removed", call, op)
	}
	return finding.Automatic(call, op)
}

// mayBeAnotherServices reports whether an entry names no port, and has a login that is no host's.
func mayBeAnotherServices(e entry) bool { return e.kinship == appliance.BareHost && !isHost(e.Login) }

// migrateFrom is the remedy that copies the host's identity from another client's store, and leaves it there.
func (s *scope) migrateFrom(place Place, there []entry) *finding.Remedy {
	if !holdDifferentIdentities(there) {
		return finding.Automatic(s.migrating())
	}
	steps := keepWorkingEntry(there, func(subcommand string) shell.Call { return s.commandAt(place, subcommand) })
	return finding.NeedsDecision.Remedy(
		append(steps, finding.Do("copy the entry that remains").By(s.command("migrate")))...)
}

// migrating is the command, and what it does.
func (s *scope) migrating() (shell.Call, plan.Op) {
	return s.command("migrate"), func(_ context.Context, mode plan.Mode) (plan.Done, error) {
		report, err := Migrate(s.m.WithoutSettingsCache(), s.commandOptions().in(mode))
		return plan.Done{Changes: report.Changes}, err // The next look at the machine names whatever remains.
	}
}

// onDecision is a command that the operator must decide on, with the words that lead up to it.
func onDecision(lead string, call shell.Call) *finding.Remedy {
	return finding.NeedsDecision.Remedy(finding.Do(lead).By(call))
}

// onCondition is a command that is right only if something holds, which the operator must judge.
func onCondition(condition string, call shell.Call, op finding.Op) *finding.Remedy {
	return onDecision("if "+condition, call).Asking("Are you sure that "+condition+"?", op)
}

func (s *scope) configureAnew() *finding.Remedy {
	call := s.m.Nodetrust("identity", "configure").Flag("url", "URL").Flag("account", "ACCOUNT")
	return s.unlessOnDisk(finding.NeedsPerson.Remedy(finding.Do("write the Conjur configuration").By(call)))
}

// unlessOnDisk replaces a remedy that would write the registry of a mounted disk, which is never done.
func (s *scope) unlessOnDisk(remedy *finding.Remedy) *finding.Remedy {
	if !s.usesRegistry() || s.m.RegistryAccess() == machine.RegistryWritable {
		return remedy
	}
	return finding.NeedsPerson.Remedy(
		finding.Do("once it has booted, ask again, since the registry of a mounted disk cannot be written").
			By(shell.PowerShell.Call("nodetrust", "doctor")).On(s.m.Hostname()))
}

func (s *scope) nameCertificate(instruction string) *finding.Remedy {
	call := s.command("configure").Flag("cert-file", "FILE")
	return s.unlessOnDisk(finding.NeedsPerson.Remedy(finding.Do(instruction).By(call)))
}

// reconfigure is the remedy that writes the settings as they were meant. What a variable or
// someone's own file says becomes the whole machine's setting only on a decision.
func (s *scope) reconfigure() *finding.Remedy {
	isMachines := func(given string, key conjurconf.Key) bool { return given != "" || s.isMachineSetting(key) }
	if !isMachines(s.options.URL, conjurconf.URL) || !isMachines(s.options.Account, conjurconf.Account) {
		return s.reconfigureIf("this appliance and account are meant for the whole machine")
	}
	return s.unlessOnDisk(finding.Automatic(s.configuring()))
}

// isMachineSetting reports whether a setting comes from where configure writes.
func (s *scope) isMachineSetting(key conjurconf.Key) bool {
	source := s.setting(key).Source
	return source == conjurconf.SystemFile(s.m) || source == conjurconf.RegistryHome
}

func (s *scope) reconfigureIf(condition string) *finding.Remedy {
	if s.account() == "" {
		return s.configureAnew()
	}
	call, op := s.configuring()
	return s.unlessOnDisk(onCondition(condition, call, op))
}

// configuring is the command that writes the settings as they were meant, and what it does.
func (s *scope) configuring() (shell.Call, plan.Op) {
	o := s.commandOptions()
	o.URL, o.Account = s.appliance.Mended(), s.account()
	call := s.commandWith(o, "configure").Flag("account", o.Account)
	return call, func(_ context.Context, mode plan.Mode) (plan.Done, error) {
		setup, err := Configure(s.m.WithoutSettingsCache(), o.in(mode))
		return plan.Done{Changes: setup.Changes, Findings: setup.Findings}, err
	}
}

// withNetrc returns the same appliance and clients, with a netrc named for them.
func (s *scope) withNetrc(path string) *scope {
	named := *s
	named.options.Netrc = path
	return &named
}

// pointAtStore is the remedy for a client whose settings lead it to another store.
func (s *scope) pointAtStore(r reader) *finding.Remedy {
	if r.program != conjurAPIGo || s.place.Store == Vault || r.settings.Get(conjurconf.AuthnType) != "" {
		return finding.Manual("run it for that client alone, with --client " + r.String() + " and no --store")
	}
	forGo := s.withNetrc(s.place.Path)
	forGo.options.Clients = []Client{r.Client}
	return forGo.reconfigureIf("conjur-api-go should read that file")
}
