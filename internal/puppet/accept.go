package puppet

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetapi"
	"github.com/nodetrust/nodetrust/internal/roster"
	"github.com/nodetrust/nodetrust/keys"
)

// What a CA does when it is asked to.
const (
	signAction   plan.Action = "sign"
	revokeAction plan.Action = "revoke"
)

// Accept has the running CA sign each waiting request whose certname and fingerprint are those of an entry, and
// returns a verdict for each entry.
func Accept(
	ctx context.Context, m *machine.Machine, scope keydir.Scope, entries []roster.Entry, mode keydir.Mode,
) ([]roster.Verdict, keydir.Repair, error) {
	d, err := directoryToRepair(m, scope, keydir.CA)
	if err != nil {
		return nil, keydir.Repair{}, err
	}
	a := acceptor{directory: d, m: m, own: d.readOwnChain(m), proven: map[string]keydir.File{}}
	if err := cmp.Or(a.own.cas.unread, a.own.crls.unread, a.findKeptRequests()); err != nil {
		return nil, keydir.Repair{}, err
	}
	verdicts, repair := make([]roster.Verdict, len(entries)), keydir.Repair{Dir: d.Path}
	for i, entry := range entries {
		verdicts[i] = a.judge(strings.ToLower(entry.ID), entry.Pin)
	}
	if mode.DryRun {
		for _, name := range slices.Sorted(maps.Keys(a.proven)) {
			repair.Changes = append(repair.Changes, a.signing(name))
		}
	} else if len(a.proven) > 0 {
		var failures map[string]error
		repair.Changes, failures, err = a.signProven(ctx, mode)
		for i, entry := range entries {
			if failure := failures[strings.ToLower(entry.ID)]; failure != nil && verdicts[i].Status == roster.Accepted {
				verdicts[i] = roster.Against(entry.ID, failure)
			}
		}
	}
	return verdicts, repair, err
}

// acceptor does what Accept does.
type acceptor struct {
	directory
	m   *machine.Machine
	own chain
	// kept are the paths of backups by the name of their file. A CA deletes a request when it signs it, and after
	// that only a backup can show what the request's fingerprint stood for.
	kept map[string][]string
	// proven are the requests to sign, by certname.
	proven map[string]keydir.File
}

func (a *acceptor) findKeptRequests() error {
	dir := a.m.Join(a.Path, plan.BackupDir)
	entries, err := a.m.ReadDir(dir)
	a.kept = map[string][]string{}
	for _, entry := range entries {
		name := plan.OriginalName(entry.Name)
		a.kept[name] = append(a.kept[name], a.m.Join(dir, entry.Name))
	}
	if machine.IsAbsent(err) {
		return nil
	}
	return err
}

func (a *acceptor) requestPath(name string) string {
	return a.m.Join(a.config.Get("csrdir"), name+".pem")
}

func (a *acceptor) signing(name string) plan.Change {
	return plan.Change{Action: signAction, Path: a.signedPath(a.m, name), Detail: "by the CA, for the waiting request"}
}

func (a *acceptor) judge(name string, pin keys.Pin) roster.Verdict {
	if !isCertname(name) {
		return roster.Verdict{Status: roster.NotYetHere}
	}
	request, signed := keydir.Read(a.m, a.requestPath(name)), readCertificateFile(a.m, a.signedPath(a.m, name))
	if err := cmp.Or(request.Unread, signed.Unread); err != nil {
		return roster.Against(name, err)
	}
	isRequested := request.Key != nil && request.Key.Kind == keys.Request && pin.Matches(request.Key)
	isSigned := signed.Key != nil && (pin.Matches(signed.Key) || isRequested && signed.Holds(request.Key) ||
		a.wasRequested(name, pin, signed))
	certs := parseCertificates(signed.Path, signed.Data).items
	isRevoked := len(certs) > 0 && a.own.isRevoked(certs[0])
	isInDate := len(certs) > 0 && !a.m.Now().After(certs[0].NotAfter)
	refuse := func(id finding.ID, message string, remedy *finding.Remedy) roster.Verdict {
		return roster.Against(name, finding.Refuse(id, name, message, remedy))
	}
	switch {
	case !request.Exists() && !signed.Exists():
		return roster.Verdict{Status: roster.NotYetHere}
	case isSigned && isRevoked:
		return refuse(finding.PuppetCertRevoked, "the CA has revoked the certificate for that key of "+name,
			finding.NeedsDecision.Remedy(finding.Do("if the host should be let back in, get the steps for that").
				By(nodetrustElsewhere("doctor").Switch("live", true)).On(name)))
	case isSigned && isInDate:
		return roster.Verdict{Status: roster.AlreadyIn}
	case isSigned && !isRequested:
		return refuse(finding.PuppetCertExpired, "the certificate for that key of "+name+" has expired",
			finding.NeedsDecision.Remedy(finding.Do("if that host is still in use, sign its certificate again").
				By(a.renewHostCommand(a.m, name, false))))
	case !isRequested:
		return mismatch(name, request)
	case isInDate && !isRevoked:
		return refuse(finding.PuppetCertTaken, "the request of "+name+" was not signed, because that certname has a "+
			"valid certificate for another key. A CA cannot tell whether a host still uses it",
			finding.NeedsDecision.Remedy(
				a.onItsHost(a.m, finding.Do("only if the earlier host is gone, revoke its certificate").
					By(caCommand("revoke", name))),
				finding.Do("run this command again")))
	}
	a.proven[name] = request
	return roster.Verdict{Status: roster.Accepted}
}

// wasRequested reports whether the pin is that of an earlier request for the key of a certificate.
func (a *acceptor) wasRequested(name string, pin keys.Pin, signed keydir.File) bool {
	return slices.ContainsFunc(a.kept[name+".pem"], func(path string) bool {
		kept := keydir.Read(a.m, path)
		return kept.Holds(signed.Key) && pin.Matches(kept.Key)
	})
}

func mismatch(name string, request keydir.File) roster.Verdict {
	message := "the fingerprint for " + name + " is not that of the request that waits on the CA"
	if !request.Exists() {
		message = "the CA has a certificate for " + name + ", and the fingerprint is neither that certificate's nor " +
			"its key's. If the host was rebuilt, the CA takes no request from it until the certname is cleaned. If " +
			"another command signed its request, the CA no longer has that request to compare"
	}
	return roster.Mismatched(name, message, finding.Do("read the fingerprint of the agent's request or certificate").
		By(nodetrustElsewhere("pki", "locate").Flag("role", string(keydir.Agent))).On(name))
}

// signProven returns why each name that was not signed was not. Its error is that of the lock or the journal.
func (a *acceptor) signProven(ctx context.Context, mode keydir.Mode) ([]plan.Change, map[string]error, error) {
	client, err := a.ownCAClient(a.m)
	if err != nil {
		return nil, nil, err
	}
	lock, err := plan.HoldExisting(a.m, mode, []string{a.Path})
	defer lock.Release()
	if err != nil {
		return nil, nil, err
	}
	names, failures := slices.Sorted(maps.Keys(a.proven)), map[string]error{}
	var paths []string
	for _, name := range names {
		paths = append(paths, a.signedPath(a.m, name), a.requestPath(name))
	}
	err = lock.Witness(paths, a.Path, func() map[string]plan.Change {
		told := map[string]plan.Change{}
		var outage error
		for i, name := range names {
			a.m.Report("requests signed", i)
			if failures[name] = outage; outage != nil {
				continue
			}
			told[a.signedPath(a.m, name)] = a.signing(name)
			told[a.requestPath(name)] = plan.Change{Action: plan.Remove, Path: a.requestPath(name), Detail: "by the CA"}
			failures[name] = a.sign(ctx, client, name)
			if _, isRefusal := finding.Refusal(failures[name]); !isRefusal {
				outage = failures[name]
			}
		}
		return told
	})
	return plan.Changes(lock.Done), failures, err
}

// sign looks at the CA's files before and after, since the CA is told only the name.
func (a *acceptor) sign(ctx context.Context, client caClient, name string) error {
	request := a.proven[name]
	if !bytes.Equal(keydir.Read(a.m, request.Path).Data, request.Data) {
		return finding.Refuse(finding.Refused, name, "the request of "+name+" was signed or replaced just now",
			finding.Manual("run this command again"))
	}
	if err := client.decide(ctx, name, puppetapi.Sign); err != nil {
		return err
	}
	if signed := readCertificateFile(a.m, a.signedPath(a.m, name)); !signed.Holds(request.Key) {
		return cmp.Or(signed.Unread, finding.Refuse(finding.PuppetCertTaken, name,
			fmt.Sprintf("the CA has signed a request of %s, but %s is not for the key that you vouched for. Another "+
				"request may have replaced it at that moment", name, signed.Path),
			finding.NeedsDecision.Remedy(finding.Do("unless you know that key, revoke the certificate").
				By(caCommand("revoke", name)))))
	}
	return nil
}

// Signings returns those changes of a run by which the CA has signed a request.
func Signings(steps []plan.Transition) []plan.Change {
	return slices.DeleteFunc(plan.Changes(steps), func(c plan.Change) bool { return c.Action != signAction })
}

// RevokeSigned has the CA revoke what Accept had it sign, among the changes of a run that is being taken back.
func RevokeSigned(m *machine.Machine, changes []plan.Change, isDryRun bool) (revoked []plan.Change, err error) {
	if len(changes) == 0 {
		return nil, nil
	}
	d, err := directoryToRepair(m, keydir.Scope{}, keydir.CA)
	if err != nil {
		return nil, err
	}
	client, err := d.ownCAClient(m)
	if err != nil {
		return nil, err
	}
	own := d.readOwnChain(m)
	for _, change := range changes {
		name, signed := strings.TrimSuffix(m.Base(change.Path), ".pem"), readBundle(m, change.Path, parseCertificates)
		switch {
		case signed.unread != nil:
			return revoked, signed.unread
		case len(signed.items) == 0 || own.isRevoked(signed.items[0]):
			continue
		case !m.SamePath(change.Path, d.signedPath(m, name)):
			return revoked, fmt.Errorf("%s is not from the CA in %s. Revoke that certificate, and undo the run again",
				change.Path, d.Path)
		case !isDryRun:
			if err := client.decide(context.Background(), name, puppetapi.Revoke); err != nil {
				return revoked, err
			}
		}
		revoked = append(revoked, plan.Change{Action: revokeAction, Path: change.Path, Detail: "by the CA"})
	}
	return revoked, nil
}
