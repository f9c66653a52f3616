package finding

import "slices"

// LinkName names one link of the chain that proves a service to work.
type LinkName string

// The links. docs/repair.md says when each is proven.
const (
	SettingsLink  LinkName = "settings"
	KeysLink      LinkName = "keys"
	RunningLink   LinkName = "running"
	CurrentLink   LinkName = "current"
	ReachableLink LinkName = "reachable"
	TrustedLink   LinkName = "trusted"
	AcceptedLink  LinkName = "accepted"
	ServedLink    LinkName = "served"
	WorkingLink   LinkName = "working"
)

// Chain holds the links in order.
var Chain = []LinkName{
	SettingsLink, KeysLink, RunningLink, CurrentLink, ReachableLink, TrustedLink, AcceptedLink, ServedLink, WorkingLink,
}

// LinkStatus is what is known of a link.
type LinkStatus string

// The statuses of a link.
const (
	Proven LinkStatus = "proven"
	Broken LinkStatus = "broken"
	// Undecided is a link that was looked at, and could not be read or told.
	Undecided LinkStatus = "unknown"
	// NotAsked is a link that this run may not look at, that lies behind a break, or that the service does not have.
	NotAsked LinkStatus = "not-asked"
)

// Link is one thing that must hold for a service to work.
type Link struct {
	Name   LinkName   `json:"name"`
	Status LinkStatus `json:"status"`
	// Detail is the evidence, in words that read well after the link's name and a colon.
	Detail string `json:"detail"`
}

// ServiceState is how a service stands.
type ServiceState string

// The states of a service.
const (
	Working ServiceState = "working"
	Down    ServiceState = "down"
	// Stopped is a daemon that somebody has stopped, or that nothing has started.
	Stopped ServiceState = "stopped"
	// Unproven is a service that is neither shown to work nor shown to be down.
	Unproven ServiceState = "unknown"
)

// ServiceStates holds the states, the worst first.
var ServiceStates = []ServiceState{Down, Unproven, Stopped, Working}

// Service is a daemon, or Conjur's clients, with what is known of each link. A check gives the links that it has
// looked at, and doctor puts those of all checks together.
type Service struct {
	// Name is that of its unit or Windows service, and ID its minion id, certname or login.
	Name  string       `json:"name"`
	ID    string       `json:"id"`
	State ServiceState `json:"state"`
	Links []Link       `json:"links"`

	// Reads, unless nil, tells whether a finding about settings or keys is about those that this service needs.
	Reads func(Finding) bool `json:"-"`
	// IsStopped means that the running link is broken by nobody's fault.
	IsStopped bool `json:"-"`
	// WorksUntilRestart means that the running daemon is shown to work with what it has loaded,
	// so that a broken link will be felt only at its next start.
	WorksUntilRestart bool `json:"-"`
	// IsCutOff means that a server's answer shows the daemon to be down now, whatever an earlier check has seen.
	IsCutOff bool `json:"-"`
	// IsSettling means that it has only just started: a master's minions are on their way back, or an agent is in
	// its first run.
	IsSettling bool `json:"-"`
	// Remedy is what to do if it is down and no finding says why.
	Remedy *Remedy `json:"-"`
}

// Set records what is known of a link, in place of what was known before.
func (s *Service) Set(name LinkName, status LinkStatus, detail string) {
	others := slices.DeleteFunc(slices.Clone(s.Links), func(l Link) bool { return l.Name == name })
	s.Links = append(others, Link{name, status, detail}) //nolint:gocritic // Copies of a Service must not share links.
}

// Link returns what is known of a link.
func (s Service) Link(name LinkName) Link {
	if i := slices.IndexFunc(s.Links, func(l Link) bool { return l.Name == name }); i >= 0 {
		return s.Links[i]
	}
	return Link{Name: name, Status: NotAsked}
}

// LinksThat returns the links that have a status, in the order of the chain.
func (s Service) LinksThat(status LinkStatus) (links []Link) {
	for _, name := range Chain {
		if link := s.Link(name); link.Status == status {
			links = append(links, link)
		}
	}
	return links
}

// FailedLinks returns the links that are broken, and then those that could not be told.
func (s Service) FailedLinks() []Link {
	return slices.Concat(s.LinksThat(Broken), s.LinksThat(Undecided))
}

// Judge returns the state that the links prove. It does not depend on whether a cause is known.
func (s Service) Judge() ServiceState {
	broken := s.LinksThat(Broken)
	isProven := func(name LinkName) bool { return s.Link(name).Status == Proven }
	switch {
	case s.IsStopped && len(broken) == 1:
		return Stopped
	case len(broken) > 0 && s.WorksUntilRestart:
		return Working
	case len(broken) > 0:
		return Down
	case len(s.LinksThat(Undecided)) == 0 && (isProven(ServedLink) || isProven(RunningLink) && isProven(WorkingLink)):
		return Working
	}
	return Unproven
}

// Breaks returns the link that an error of this id breaks for a service that reads its subject. It is empty for one
// that does not stop a service, or that only a daemon or a server can show to.
func (id ID) Breaks() LinkName { return linksOfTopics[declarations[id].topic] }

var linksOfTopics = map[topic]LinkName{
	configuration: SettingsLink,
	saltLosses:    KeysLink, saltDamage: KeysLink, saltTrust: KeysLink, puppetDates: KeysLink, puppetFiles: KeysLink,
	conjurIdentity: KeysLink, reading: KeysLink, writing: KeysLink,
}
