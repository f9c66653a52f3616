package ownership

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/permission"
)

// Check reports each way in which the machine breaks the request's rules. For the zero
// Request on a machine that no profile fits, its error is ErrNotApplicable.
func Check(m *machine.Machine, request Request) (Coverage, finding.List, error) {
	s, err := newSurvey(m, request)
	if err != nil {
		return s.coverage(), s.findings, err
	}
	c := checker{s: s, m: m}
	for _, t := range s.selected() {
		c.checkRoutes(t)
	}
	judge := c.checkUnix
	if m.IsWindows() {
		judge = c.checkWindows
	}
	if err := s.visit(judge); err != nil {
		return s.coverage(), nil, err
	}
	return s.coverage(), append(s.findings, withRemedies(m, request, c.faults)...), nil
}

type checker struct {
	m      *machine.Machine
	s      *survey
	faults finding.List
}

func (c *checker) fault(id finding.ID, path, format string, args ...any) {
	c.faults.Error(id, path, fmt.Sprintf(format, args...), nil)
}

func (c *checker) unreadable(path string, r reader, obstacles []permission.Obstacle, err error) {
	recordError(&c.s.findings, path, err)
	if len(obstacles) > 0 {
		reasons := mapped(obstacles, func(o permission.Obstacle) string { return o.ReasonAbout(path) })
		c.fault(finding.OwnershipUnreadable, path, "%s cannot be read by %s: %s", path, r.name,
			strings.Join(reasons, "; "))
	}
}

func (c *checker) checkRoutes(t *target) {
	for _, a := range c.s.routes(t) {
		obstacles, err := a.reader.account.OnTheWay(c.m, a.trail)
		c.unreadable(a.named, a.reader, obstacles, err)
	}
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
	for _, r := range f.readers {
		obstacles, err := r.account.At(c.m, f.Step, permission.ToRead(f.Info.Kind))
		c.unreadable(f.named, r, obstacles, err)
	}
}

func allows(allowed []principal, p principal) bool {
	return len(allowed) == 0 || slices.ContainsFunc(allowed, p.is)
}

func (c *checker) wrongOwner(f file, is string) {
	c.fault(finding.OwnershipOwner, f.named, "%s belongs to %s, not %s", f.named, is, joinWithOr(f.owners))
}

func (c *checker) wrongGroup(f file, is string) {
	c.fault(finding.OwnershipGroup, f.named, "%s has the group %s, not %s", f.named, is, joinWithOr(f.groups))
}

func joinWithOr(allowed []principal) string {
	return strings.Join(mapped(allowed, func(p principal) string { return p.name }), " or ")
}

func (c *checker) checkMode(f file) {
	p, err := permission.Of(c.m, f.Step)
	switch excess := ownMode(p) & f.forbidden; {
	case err != nil:
		c.s.findings.CouldNotCheck(f.named, err)
	case f.allowsMode(p):
	case excess&0o006 != 0 && (f.private || isPrivateKey(c.m, f.Step)):
		c.fault(finding.OwnershipExposed, f.named, "%s is open to every account: its mode is %s", f.named, p.Mode)
	case len(f.modes) > 0:
		c.fault(finding.OwnershipMode, f.named, "%s has mode %s, not %s", f.named, p.Mode,
			strings.Join(mapped(f.modes, machine.Mode.String), " or "))
	default:
		c.fault(finding.OwnershipMode, f.named, "%s has mode %s, and should have at most %s", f.named, p.Mode,
			p.Mode&^excess)
	}
}
