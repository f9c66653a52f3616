// Command unelevated runs a program with the administrator's other token, as UAC does without consent.
package main

import (
	"log"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

func main() {
	limited, err := windows.GetCurrentProcessToken().GetLinkedToken()
	if err != nil {
		log.Fatal(err)
	}
	var primary windows.Token
	if err := windows.DuplicateTokenEx(limited, windows.TOKEN_ALL_ACCESS, nil,
		windows.SecurityImpersonation, windows.TokenPrimary, &primary); err != nil {
		log.Fatal(err)
	}
	command := exec.Command(os.Args[1], os.Args[2:]...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{Token: syscall.Token(primary)}
	if err := command.Run(); command.ProcessState == nil {
		log.Fatal(err)
	}
	os.Exit(command.ProcessState.ExitCode())
}
