package puppet

import (
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetservice"
	"github.com/nodetrust/nodetrust/internal/text"
)

// chooseServer returns the server from which the agent's next run would ask for its catalog, or else the first.
// The agent passes over one that does not answer, but gives up at one whose certificate it refuses.
func chooseServer(candidates []*server) *server {
	i := slices.IndexFunc(candidates, func(s *server) bool { return s.failure == nil && s.admission != turnedAway })
	return candidates[max(i, 0)]
}

// proveAgent follows the agent's next run from link to link, as far as the first that does not hold.
func (j *judge) proveAgent(asked servers, ca *server) finding.Service {
	proof, s := finding.Service{Name: puppetservice.Agent, ID: j.dir.ID}, chooseServer(asked[puppetconf.Catalogs])
	holds := func(name finding.LinkName, status finding.LinkStatus, detail string) bool {
		proof.Set(name, status, detail)
		return status == finding.Proven
	}
	if ca == nil && j.needsCA() {
		s = asked[puppetconf.CA][0]
	}
	if fault := j.faultOf(s, ca); s.failure != nil {
		status := finding.Broken
		if fault.ID == finding.Incomplete {
			status = finding.Undecided
		}
		holds(finding.ReachableLink, status, fault.Message)
		return proof
	}
	holds(finding.ReachableLink, finding.Proven, s.Address())
	if status, detail := j.proveTrust(s, ca); !holds(finding.TrustedLink, status, detail) {
		return proof
	}
	if status, detail := j.proveAdmission(s); !holds(finding.AcceptedLink, status, detail) {
		return proof
	}
	if s.admission == admitted {
		holds(finding.ServedLink, finding.Proven, s.Address()+" "+s.admissionDetail)
	} else {
		holds(finding.ServedLink, finding.Broken, s.Address()+" "+s.admissionDetail)
		proof.Remedy = examine(s)
	}
	return proof
}

// needsCA reports whether the agent lacks a file that only its CA can give it.
func (j *judge) needsCA() bool {
	return len(j.own.certs) == 0 || j.own.trusted.cas.isAbsent || j.own.trusted.crls.isAbsent
}

func (j *judge) proveTrust(s, ca *server) (finding.LinkStatus, string) {
	trusted := j.own.trusted
	switch fault := j.faultOf(s, ca); {
	case trusted.cas.unread != nil:
		return finding.Undecided, trusted.cas.unread.Error()
	case ca != nil && j.refusesBundleOf(ca):
		return finding.Broken, "the CA's bundle does not match the setting ca_fingerprint"
	case fault != nil && !trusted.verifies(s.presented, s.Host, j.options.At):
		return finding.Broken, fault.Message
	case fault != nil:
		return finding.NotAsked, fault.Message + ", which the agent has not heard of yet"
	case trusted.cas.isAbsent && !j.seen.agent.HasRun():
		return finding.NotAsked, "it has no CA bundle yet"
	case len(trusted.cas.items) == 0 && !trusted.cas.isAbsent:
		return finding.Broken, "its CA bundle does not load"
	}
	if lacking := j.issuersWithoutCRL(s); len(lacking) > 0 {
		return finding.Broken, fmt.Sprintf("it has no valid CRL of %s, which is in the chain of %s", lacking[0].name(),
			s.Address())
	}
	if ca != nil && j.mustRefresh() {
		if fault := j.faultOf(ca, ca); fault != nil {
			return finding.Broken, fault.Message
		}
	}
	return finding.Proven, fmt.Sprintf("the certificate of %s, which ends on %s", s.Host,
		text.Timestamp(s.presented[0].NotAfter))
}

func (j *judge) proveAdmission(s *server) (finding.LinkStatus, string) {
	switch {
	case s.admission == turnedAway:
		return finding.Broken, s.Address() + " closes the connection when the agent presents its certificate"
	case s.admission != notShown:
		return finding.Proven, ""
	case j.own.unread != nil:
		return finding.Undecided, j.own.unread.Error()
	case j.own.trusted.cas.isAbsent && len(j.own.certs) > 0:
		return finding.NotAsked, "it has yet to fetch its CA bundle again"
	case !j.dir.hasKeys(j.m) && !j.seen.agent.HasRun():
		return finding.NotAsked, "it has not asked for a certificate yet"
	}
	return finding.Broken, "it has no certificate with a key that it could present"
}

// issuersWithoutCRL returns the CAs above a server of which the agent has no CRL that is valid now.
// OpenSSL wants one for each, unless certificate_revocation says otherwise.
func (j *judge) issuersWithoutCRL(s *server) []certificate {
	trusted := j.own.trusted
	path := trusted.pathOf(s.presented)
	if len(path) == 0 || j.dir.revocation() == revocationOff || trusted.crls.isAbsent || trusted.crls.unread != nil {
		return nil
	}
	issuers := path[1:]
	if j.dir.revocation() == revocationLeaf {
		issuers = issuers[:1]
	}
	return slices.DeleteFunc(slices.Clone(issuers), func(issuer certificate) bool {
		return slices.ContainsFunc(trusted.crls.items, func(list crl) bool {
			// Puppet lets a list pass that begins a moment from now.
			dates := list.period()
			isValid := dates.holds(j.options.At) || dates.holds(j.options.At.Add(toleratedSkew))
			return isValid && list.signedBy(issuer)
		})
	})
}

// mustRefresh reports whether the agent's next run goes to its CA first. It can do without one that is out of reach,
// but stops at one whose certificate it refuses.
func (j *judge) mustRefresh() bool {
	for setting, interval := range j.dir.config.RefreshIntervals() {
		if fetched, err := j.m.ModTime(j.setting(setting)); err != nil || j.options.At.Sub(fetched) > interval {
			return true
		}
	}
	return j.needsCA()
}

// disproves reports whether a good answer is proof of the very thing that the agent's last word complains of.
func (j *judge) disproves(asked servers) bool {
	agent := j.seen.agent
	isTried := func(address string) bool {
		return slices.ContainsFunc(slices.Concat(asked[puppetconf.Catalogs], asked[puppetconf.CA]),
			func(s *server) bool {
				return s.Address() == address || s.api.Proxy != nil && s.api.Proxy.Host == address
			})
	}
	// A run that went elsewhere with the same settings has arguments or variables that are not known here.
	isSameWay := agent.Changed.After(agent.Time) || !slices.ContainsFunc(agent.Addresses(), not(isTried))
	return agent.IsRefusal() && !agent.IsStuck && !agent.IsConfined && isSameWay
}

// hasWorkedWithItsFiles reports whether a run has succeeded since the agent's keys and settings last changed.
func (j *judge) hasWorkedWithItsFiles() bool {
	agent := j.seen.agent
	return agent.Outcome == puppetservice.Succeeded &&
		!slices.ContainsFunc(append(j.dir.keyFiles(), j.dir.config.File), func(path string) bool {
			resolved, err := j.m.Resolve(path)
			var changed time.Time
			if err == nil {
				changed, err = j.m.ChangeTime(resolved)
			}
			return err != nil || changed.After(agent.Time)
		})
}

// mayAsk reports whether the agent's servers are to be asked. With no flag, those of an agent that nothing runs on a
// server are not, and neither is a default name that the agent has not been trying.
func (d directory) mayAsk(seen seenServices, isUnprompted bool) bool {
	agent := seen.agent
	switch route := d.config.Routes(puppetconf.Catalogs)[0]; {
	case !isUnprompted:
		return d.hasKeys(seen.Machine) || d.config.NamesServer()
	case seen.hostsServer && !agent.IsUsed:
		return false
	case d.config.NamesServer():
		return true
	default:
		address := net.JoinHostPort(route.Host, route.Port)
		return agent.DaemonHasTried || agent.Server == address || slices.Contains(agent.Addresses(), address)
	}
}
