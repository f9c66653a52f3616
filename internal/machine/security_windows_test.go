package machine

import (
	"testing"

	"golang.org/x/sys/windows"

	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
)

// Wine keeps no DACL, so this looks at what Windows is asked for.
func TestADescriptorTurnsInheritanceOnAsWellAsOff(t *testing.T) {
	const on, off = windows.UNPROTECTED_DACL_SECURITY_INFORMATION, windows.PROTECTED_DACL_SECURITY_INFORMATION
	for text, want := range map[string]windows.SECURITY_INFORMATION{
		"O:SYD:AI(A;ID;FA;;;SY)": on, "O:SYD:P(A;;FA;;;SY)": off, "O:SY": 0,
	} {
		d, err := sddl.Parse(text)
		if got := partsOf(d) & (on | off); err != nil || got != want {
			t.Errorf("%s: %#x, %v, want %#x", text, got, err, want)
		}
	}
}
