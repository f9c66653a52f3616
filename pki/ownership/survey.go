package ownership

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/glob"
)

// survey finds the files that a request's rules reach, and visits each of them once.
type survey struct {
	m        *machine.Machine
	request  Request
	profiles []Profile
	findings finding.List
	// targets are the files that are visited by name, by their path without links.
	targets map[string]*target
	// limits, if any, are the paths that the visit stays within, as named and without links.
	limits  []string
	visited int
	// shortlist, unless nil, has the only files that are visited in trees.
	shortlist placesByTop
}

// placesByTop holds files by the directory in whose tree they were met.
type placesByTop map[string][]machine.Place

type target struct {
	machine.Place
	bindings []binding
	// passage holds the needs of the accounts that must get through this directory to something below it.
	passage []need
}

// file is one file on a visit.
type file struct {
	machine.Place
	*requirements
	// named is its path as the operator knows it.
	named string
	// top is the directory in whose tree it was met, and is empty for a target.
	top string
}

func newSurvey(m *machine.Machine, request Request) (*survey, error) {
	s := &survey{m: m, request: request, targets: map[string]*target{}}
	rules, profiles, err := request.rules(m, &s.findings)
	s.profiles = profiles
	if errors.Is(err, finding.ErrNotApplicable) && len(request.Paths) > 0 {
		err = errNoRuleCovers(request.Paths[0])
	}
	if err != nil {
		return s, err
	}
	var given []machine.Place
	if request.Rule.isEmpty() {
		given = s.limitTo(request.Paths)
	}
	for _, r := range rules {
		s.bind(r)
	}
	for _, place := range given {
		if !s.isCovered(s.target(place)) {
			return s, errNoRuleCovers(place.Path)
		}
	}
	return s, nil
}

func errNoRuleCovers(path string) error {
	return finding.Invalidf("no rule covers %s. Give one, such as --owner or --readable-by", path)
}

func (s *survey) limitTo(paths []string) (existing []machine.Place) {
	for _, pattern := range paths {
		for _, path := range s.expand(pattern) {
			trail, err := s.m.Trace(path)
			s.limits = append(s.limits, s.m.Abs(path), trail.Path)
			if err == nil {
				existing = append(existing, trail.Place)
			} else {
				s.reportAbsent(&rule{}, s.m.Abs(path), trail, err)
			}
		}
	}
	return existing
}

func (s *survey) inScope(path string) bool {
	return len(s.limits) == 0 ||
		slices.ContainsFunc(s.limits, func(limit string) bool { return s.m.Within(limit, path) })
}

// isCovered reports whether a rule has something to say at t or below it.
func (s *survey) isCovered(t *target) bool {
	for _, other := range s.targets {
		if slices.ContainsFunc(other.bindings, func(b binding) bool {
			return s.m.Within(t.Path, b.trail.Path) || s.m.Within(t.Path, b.named)
		}) {
			return true
		}
	}
	return len(s.inherited(t.Path)) > 0 || len(s.findings) > 0
}

// expand takes a name that exists for itself, though it looks like a pattern.
func (s *survey) expand(pattern string) []string {
	if _, err := s.m.Lstat(pattern); err == nil || !glob.HasMagic(pattern) {
		return []string{pattern}
	}
	matches, err := s.m.Glob(pattern)
	if err == nil && len(matches) == 0 {
		return []string{pattern}
	}
	recordError(&s.findings, pattern, err)
	return matches
}

func (s *survey) bind(r *rule) {
	var bindings []binding
	isReachedSafely := map[string]bool{}
	for _, path := range s.expand(r.path) {
		trail, err := s.m.Trace(path)
		named := s.m.Abs(path)
		if err != nil {
			if s.inScope(named) {
				s.reportAbsent(r, named, trail, err)
			}
			continue
		}
		b := binding{rule: r, named: named, trail: trail, refusal: s.refusal(r, named, trail)}
		bindings = append(bindings, b)
		isReachedSafely[trail.Path] = isReachedSafely[trail.Path] || b.refusal == nil
	}
	for _, b := range bindings {
		// A link that may have been planted adds nothing if the pattern also matches the file itself.
		// Salt 3008 leaves master.pem as such a link.
		if b.refusal == nil || !isReachedSafely[b.trail.Path] {
			t := s.target(b.trail.Place)
			t.bindings = append(t.bindings, b)
		}
	}
}

// refusal is why Fix may not follow a rule along a trail. It judges the very trail
// that is used, since a second look could find a planted link put back in its place.
func (s *survey) refusal(r *rule, named string, trail machine.Trail) error {
	switch {
	case s.m.IsWindows() && len(trail.Links) > 0:
		return finding.Refuse(finding.Refused, named,
			trail.Links[0].Path+" is a link or junction, which any account can make, so nothing is changed through it",
			finding.Manual("check where the link leads, and give that path in its place"))
	case r.namedBy != "":
		message := fmt.Sprintf("%s is named by %s, "+
			"which an account other than root can write, so it is left alone", named, r.namedBy)
		fix := Request{Paths: []string{named}, Rule: r.Rule}.fixCall(s.m, named)
		return finding.Refuse(finding.Refused, named, message,
			finding.NeedsDecision.Remedy(finding.Do("if the service really needs it, fix it by giving its path "+
				"yourself").By(fix)))
	case trail.Info.Mode&r.ignoredWith != 0 && !slices.Contains(s.limits, named):
		return cmp.Or(trail.RefusePlanted(named), s.refuseToRevive(named))
	}
	return trail.RefusePlanted(named)
}

// refuseToRevive keeps Fix from putting a list of minions into force that nobody has looked at.
func (s *survey) refuseToRevive(list string) error {
	const review = "read the file, and if every line belongs there, correct its mode"
	return finding.Refuse(finding.Refused, list,
		"Salt would obey "+list+" once its mode is corrected, and another account may have added to it",
		finding.NeedsDecision.Remedy(finding.Do(review).By(s.request.fixCall(s.m, list))).
			Asking("Have you read "+list+", and does every line in it belong there?",
				fixOp(s.m, s.request.narrowedTo(list), list)))
}

func (s *survey) reportAbsent(r *rule, named string, trail machine.Trail, err error) {
	switch {
	case !machine.IsAbsent(err) && !errors.Is(err, machine.ErrLinkLoop):
		s.findings.CouldNotCheck(named, err)
	case errors.Is(err, machine.ErrLinkLoop):
		s.findings.Add(finding.OwnershipMissing, named, named+": "+machine.ErrLinkLoop.Error(),
			finding.Manual("point the link at the file"))
	case r.optional:
	case len(trail.Links) > 0:
		s.findings.Add(finding.OwnershipMissing, named,
			fmt.Sprintf("%s leads to %s, which does not exist", named, trail.Path),
			finding.Manual("restore the file, or correct the link"))
	default:
		s.findings.Add(finding.OwnershipMissing, named, named+" does not exist",
			finding.Manual("restore the file, or correct the path"))
	}
}

func (s *survey) target(place machine.Place) *target {
	key := s.m.PathKey(place.Path)
	if s.targets[key] == nil {
		s.targets[key] = &target{Place: place}
	}
	return s.targets[key]
}

// inherited returns the bindings of the trees that hold path.
func (s *survey) inherited(path string) []binding {
	var found []binding
	for dir := range pathAndParents(s.m, path) {
		if t := s.targets[s.m.PathKey(dir)]; t != nil && dir != path {
			found = append(found, recursive(t.bindings)...)
		}
	}
	return found
}

// pathAndParents yields an absolute path, and then each directory above it.
func pathAndParents(m *machine.Machine, path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for yield(path) && m.Dir(path) != path && m.IsAbs(path) {
			path = m.Dir(path)
		}
	}
}

func recursive(bindings []binding) []binding {
	return slices.DeleteFunc(slices.Clone(bindings), func(b binding) bool { return !b.Recurse })
}

// selected returns the targets within the limits, sorted.
func (s *survey) selected() []*target {
	return slices.DeleteFunc(s.sorted(), func(t *target) bool { return !s.isSelected(t) })
}

func (s *survey) sorted() []*target {
	return slices.SortedFunc(maps.Values(s.targets), func(a, b *target) int { return cmp.Compare(a.Path, b.Path) })
}

func (s *survey) isSelected(t *target) bool {
	return s.inScope(t.Path) || slices.ContainsFunc(t.bindings, func(b binding) bool { return s.inScope(b.named) })
}

// route is a way to a target that an account must be able to take.
type route struct {
	binding
	need need
}

// routes lists them for every account that needs t. Windows lets every account pass through any directory.
func (s *survey) routes(t *target) []route {
	if s.m.IsWindows() {
		return nil
	}
	bindings := t.bindings
	if slices.Contains(s.limits, t.Path) {
		// The top of a tree that holds t is not visited, so t answers for the way from there.
		trail, _ := s.m.Trace(t.Path)
		for _, b := range s.inherited(t.Path) {
			b.named, b.trail.Searched = t.Path, slices.Concat(b.trail.Searched, trail.Searched)
			bindings = append(slices.Clip(bindings), b)
		}
	}
	var found []route
	for _, a := range accesses {
		for _, b := range bindings {
			for _, n := range b.asks.needs {
				isKnown := func(r route) bool {
					return r.named == b.named && r.need.name == n.name &&
						slices.Equal(r.trail.Searched, b.trail.Searched)
				}
				if n.access == a && !slices.ContainsFunc(found, isKnown) {
					found = append(found, route{b, n})
				}
			}
		}
	}
	return found
}

func (s *survey) coverage() Coverage {
	return Coverage{Profiles: s.profiles, Checked: s.visited}
}
