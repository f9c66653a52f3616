package python

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dlclark/regexp2/v2"

	"github.com/nodetrust/nodetrust/internal/machine/parallel"
)

// ErrUndecided is in the chain of the error for a pattern that Python accepts, but whose
// answer is not known here: it runs away, or it uses what is not implemented.
var ErrUndecided = errors.New("cannot be decided")

const (
	// matchTime bounds one match, and totalTime all that the matches of one Regexes spend beyond fairTime each.
	matchTime = time.Second
	totalTime = 3 * time.Second
	fairTime  = 50 * time.Microsecond
	// backtrackSlots is enough for a greedy group over a value of a few hundred kilobytes.
	backtrackSlots = 4 << 20
)

// Regexes matches Python's regular expressions under one time limit. Once a pattern could
// not be decided, nothing matches any more and Err says why, so a caller can ask many
// questions and look for a failure once. The zero value is ready, and safe to share.
type Regexes struct {
	compiled parallel.Memo[string, *regexp2.Regexp]
	spent    atomic.Int64
	failure  atomic.Pointer[error]
}

// Check returns what re.compile would raise, or nil.
func (r *Regexes) Check(pattern string) error {
	if _, err := r.compile(pattern); !errors.Is(err, ErrUndecided) {
		return err
	}
	return nil
}

// Match is re.match: the pattern is tied to the start only. A bad pattern matches nothing.
func (r *Regexes) Match(pattern, s string) bool {
	regex, err := r.compile(pattern)
	if err != nil || r.Err() != nil {
		return false
	}
	start := time.Now()
	matched, err := regex.MatchString(s)
	excess := time.Since(start) - fairTime
	if err != nil || excess > 0 && r.spent.Add(int64(excess)) > int64(totalTime) {
		// The engine's own error is dropped, since it quotes s, which may be a secret.
		r.fail(fmt.Errorf("the regex %s %w within the time limit: it backtracks without end, and would stall Salt too",
			pattern, ErrUndecided))
		return false
	}
	return matched
}

// Err says why an answer of Match was not Python's, or is nil.
func (r *Regexes) Err() error {
	if err := r.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (r *Regexes) fail(err error) { r.failure.CompareAndSwap(nil, &err) }

func (r *Regexes) compile(pattern string) (*regexp2.Regexp, error) {
	return r.compiled.Get(pattern, func() (*regexp2.Regexp, error) {
		regex, err := compileRegex(pattern)
		if errors.Is(err, ErrUndecided) {
			r.fail(err)
		}
		return regex, err
	})
}

func compileRegex(pattern string) (*regexp2.Regexp, error) {
	translated, err := translate(pattern)
	if err != nil {
		return nil, err
	}
	regex, err := regexp2.Compile(`\A(?:`+translated+`)`, regexp2.OptionMaxBacktrackingStackSize(backtrackSlots))
	if err != nil {
		return nil, unsupported(pattern, "the engine here refuses it")
	}
	regex.MatchTimeout = matchTime
	return regex, nil
}

func unsupported(pattern, why string) error {
	return fmt.Errorf("the regex %s %w: %s", pattern, ErrUndecided, why)
}
