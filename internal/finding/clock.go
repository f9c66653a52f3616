package finding

import (
	"strings"
	"time"
)

const clockCheck = "Check the clock first. It says that today is "

// ClockCheck starts the caveat for what has expired by this machine's clock.
func ClockCheck(now time.Time) string { return clockCheck + now.UTC().Format(time.DateOnly) + "." }

// CutClockCheck splits a caveat into its ClockCheck, if it has one, and the rest.
func CutClockCheck(caveat string) (check, rest string) {
	start := strings.Index(caveat, clockCheck)
	end := start + len(ClockCheck(time.Time{}))
	if start < 0 || end > len(caveat) {
		return "", caveat
	}
	return caveat[start:end], strings.TrimSpace(caveat[:start] + strings.TrimSpace(caveat[end:]))
}
