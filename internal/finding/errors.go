package finding

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// An error is of one of three classes: invalid (exit 2), a refusal (exit 1), or
// anything else, which means "could not tell" (exit 3). Wrapping keeps the class.

type invalidError struct{ error }

func (e invalidError) Unwrap() error { return e.error }

// Invalid marks err as the caller's mistake: a bad call, or input that does not parse.
func Invalid(err error) error {
	if err == nil {
		return nil
	}
	return invalidError{err}
}

// Invalidf is Invalid(fmt.Errorf(...)).
func Invalidf(format string, args ...any) error { return Invalid(fmt.Errorf(format, args...)) }

// IsInvalid reports whether err was marked by Invalid.
func IsInvalid(err error) bool { return errors.As(err, new(invalidError)) }

type refusalError struct{ finding Finding }

func (e refusalError) Error() string { return e.finding.Message }

// Refuse returns the error for a change that was not made because it is unsafe.
func Refuse(id ID, subject, message string, remedy *Remedy) error {
	return refusalError{New(id, subject, message, remedy).As(Error)}
}

// Refusal returns the finding behind an error made by Refuse.
func Refusal(err error) (Finding, bool) {
	refusal, ok := errors.AsType[refusalError](err)
	return refusal.finding, ok
}

// ErrNotApplicable is in the chain of the error of a check that found nothing to examine.
var ErrNotApplicable = errors.New("nothing to examine")

type notApplicableError struct{ error }

func (notApplicableError) Unwrap() error { return ErrNotApplicable }

// NotApplicable returns an ErrNotApplicable in other words.
func NotApplicable(message string) error { return notApplicableError{errors.New(message)} }

// Advice is the next step for an error whose text alone does not give one.
func Advice(err error) string {
	if advised, ok := errors.AsType[advisedError](err); ok {
		return advised.Advice()
	}
	switch {
	case !errors.Is(err, fs.ErrPermission):
		return ""
	case os.Geteuid() == 0:
		return "even root was refused, so look for SELinux or AppArmor, a container that limits root, or a network " +
			"file system that does not trust it"
	}
	return "run it again as root or Administrator"
}

// advisedError is an error that knows its own next step.
type advisedError interface {
	error
	Advice() string
}
