package localsystem

import (
	"errors"
	"testing"

	"golang.org/x/sys/windows"

	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
)

func TestWindowsKeepsOthersOffThePipe(t *testing.T) {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		t.Fatal(err)
	}
	isWine := windows.NewLazySystemDLL("ntdll.dll").NewProc("wine_get_version").Find() == nil
	if isWine || sddl.SID(user.User.Sid.String()) == sddl.System {
		t.Skip("the DACL does not bind Wine or LocalSystem")
	}
	path := newTicket(process{}).pipePath()
	pipe, err := makePipe(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = pipe.Close() }()
	if _, err := openPipe(path); !errors.Is(err, windows.ERROR_ACCESS_DENIED) {
		t.Errorf("opening the pipe gave %v", err)
	}
	if _, err := makePipe(path); err == nil {
		t.Error("a second pipe of that name was made")
	}
}
