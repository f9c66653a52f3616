package ownership

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/permission"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/claims"
)

// Check reports each way in which the machine breaks the request's rules, and warns where the cached
// catalog will break them on the next Puppet run. For the zero Request on a machine that no
// profile fits, its error is finding.ErrNotApplicable.
func Check(m *machine.Machine, request Request) (Coverage, finding.List, error) {
	s, err := newSurvey(m, request)
	if err != nil {
		return s.coverage(), s.findings, err
	}
	c := checker{s: s, m: m}
	for _, t := range s.selected() {
		for _, a := range s.routes(t) {
			obstacles, err := a.need.unix.OnTheWay(m, a.trail)
			c.reportObstacles(a.named, a.need, obstacles, err)
		}
	}
	judge := c.checkUnix
	if m.IsWindows() {
		judge = c.checkWindows
	}
	var puppet *claims.Index
	if request.publisher == "" {
		puppet, _ = loadAgentClaims(m) // a catalog that cannot be read is for Conflicts to report
	}
	atFault := placesByTop{}
	err = s.visit(func(f file) {
		known := len(c.faults)
		if judge(f); len(c.faults) == known {
			s.warnOfRelapse(puppet, f)
			return
		}
		atFault[f.top] = append(atFault[f.top], f.Place)
		for i := known; i < len(c.faults); i++ {
			c.faults[i].top = f.top
		}
	})
	if err != nil {
		return s.coverage(), nil, err
	}
	return s.coverage(), append(s.findings, withCauses(m, withRemedies(m, request, c.faults, atFault))...), nil
}

// CheckPublisher reports the files of a Salt master that are closed to an account which publisher_acl
// names, and which the salt command must open for it. Check reports them for every such account.
func CheckPublisher(m *machine.Machine, user string) (finding.List, error) {
	if !m.HasModes() {
		return nil, nil
	}
	_, findings, err := Check(m, Request{Profiles: []Profile{ProfileSaltMaster}, publisher: user})
	return findings.With(IDUnreadable), err
}

// fault is a finding that has yet to get its remedy.
type fault struct {
	finding.Finding
	// top is that of the file.
	top string
}

type checker struct {
	m      *machine.Machine
	s      *survey
	faults []fault
	// hasNamedPackage means that a fault already says whom a package has given its files.
	hasNamedPackage bool
}

func (c *checker) fault(id finding.ID, path, format string, args ...any) {
	c.faults = append(c.faults, fault{Finding: finding.New(id, path, fmt.Sprintf(format, args...), nil)})
}

// deny reports that an account lacks an access, and why.
func (c *checker) deny(path string, n need, reasons ...string) {
	if n.because != "" {
		reasons = append(reasons, n.because)
	}
	c.fault(n.access.faultID(), path, "%s cannot be %s by %s: %s", path, n.access, n.name, strings.Join(reasons, "; "))
}

// reportObstacles reports whether there were any.
func (c *checker) reportObstacles(path string, n need, obstacles []permission.Obstacle, err error) bool {
	recordUnlessGone(&c.s.findings, path, err)
	if len(obstacles) > 0 {
		c.deny(path, n, lists.Map(obstacles, func(o permission.Obstacle) string { return o.ReasonAbout(path) })...)
	}
	return len(obstacles) > 0
}

func (c *checker) checkUnix(f file) {
	if owner := (principal{id: uint32(f.Info.UID)}); !allows(f.owners, owner) {
		c.wrongOwner(f, c.m.UserName(f.Info.UID))
	}
	if group := (principal{id: uint32(f.Info.GID)}); !allows(f.groups, group) {
		c.wrongGroup(f, c.m.GroupName(f.Info.GID))
	}
	// Most files pass on their mode alone, and their ACL is never read.
	if !f.allowsMode(machine.Protection{Mode: f.Info.Mode}) {
		c.checkMode(f)
	}
	if f.Info.Mode&f.ignoredWith != 0 {
		c.fault(finding.OwnershipMode, f.named,
			"Salt ignores %s, because its mode %s lets accounts other than its owner write to it", f.named, f.Info.Mode)
	}
	var denied []string
	for _, n := range f.needs {
		if slices.Contains(denied, n.name) || n.isMetAtNextStart(c.m, f) {
			continue
		}
		if obstacles, err := n.obstacles(c.m, f.Place); c.reportObstacles(f.named, n, obstacles, err) {
			denied = append(denied, n.name)
		}
	}
}

func allows(allowed []principal, p principal) bool {
	return len(allowed) == 0 || slices.ContainsFunc(allowed, p.is)
}

func (c *checker) wrongOwner(f file, is string) {
	if is == f.packagesOwner {
		warning := finding.New(finding.OwnershipOwner, f.named, fmt.Sprintf("%s belongs to %s, though the minion runs "+
			"as root. Salt's .deb package salt-minion does that to the files that it finds as it is installed. The "+
			"minion works, but that account can use its key", f.named, is), nil).As(finding.Warning)
		if c.hasNamedPackage {
			warning = warning.Following(warning.ID)
		}
		c.faults, c.hasNamedPackage = append(c.faults, fault{Finding: warning}), true
		return
	}
	c.fault(finding.OwnershipOwner, f.named, "%s belongs to %s, not %s", f.named, is, joinWithOr(f.owners))
}

func (c *checker) wrongGroup(f file, is string) {
	c.fault(finding.OwnershipGroup, f.named, "%s has the group %s, not %s", f.named, is, joinWithOr(f.groups))
}

func joinWithOr(allowed []principal) string {
	return strings.Join(lists.Map(allowed, func(p principal) string { return p.name }), " or ")
}

func (c *checker) checkMode(f file) {
	p, err := permission.Of(c.m, f.Place)
	switch excess := ownMode(p) & f.forbidden; {
	case err != nil:
		c.s.findings.CouldNotCheck(f.named, err)
	case f.allowsMode(p):
	case excess&0o006 != 0 && (f.private || isPrivateKey(c.m, f.Place)):
		c.fault(finding.OwnershipExposed, f.named, "%s is open to every account, because its mode is %s", f.named,
			p.Mode)
	case len(f.modes) > 0:
		c.fault(finding.OwnershipMode, f.named, "%s has mode %s, not %s", f.named, p.Mode,
			strings.Join(lists.Map(f.modes, machine.Mode.String), " or "))
	default:
		c.fault(finding.OwnershipMode, f.named, "%s has mode %s, and should have at most %s", f.named, p.Mode,
			p.Mode&^excess)
	}
}
