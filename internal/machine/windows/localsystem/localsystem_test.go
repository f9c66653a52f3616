package localsystem

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/windows/sddl"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

func TestOnlyLocalSystemMayOpenThePipe(t *testing.T) {
	descriptor, err := sddl.Parse(pipeDescriptor)
	if err != nil {
		t.Fatal(err)
	}
	everyone := []sddl.SID{sddl.Everyone, sddl.AuthenticatedUsers, sddl.Users}
	for name, c := range map[string]struct {
		groups []sddl.SID
		want   bool
	}{
		"LocalSystem":                  {[]sddl.SID{sddl.System, sddl.Administrators}, true},
		"LocalSystem over the network": {[]sddl.SID{sddl.System, sddl.Network}, false},
		"another administrator":        {[]sddl.SID{sddl.Administrators, sddl.Interactive}, false},
		"another service":              {[]sddl.SID{sddl.LocalService, sddl.NetworkService, sddl.Service}, false},
		"an anonymous logon":           {[]sddl.SID{sddl.Anonymous}, false},
	} {
		token := sddl.Token(append(c.groups, everyone...))
		reads, _, readErr := descriptor.CanRead(token)
		writes, _, writeErr := descriptor.CanWrite(token)
		if reads != c.want || writes != c.want || readErr != nil || writeErr != nil {
			t.Errorf("%s reads: %v, %v; writes: %v, %v", name, reads, readErr, writes, writeErr)
		}
	}
}

func TestThePeerIsOneProcess(t *testing.T) {
	expected := process{id: 412, started: 1000}
	if err := checkPeer(expected, expected); err != nil {
		t.Error(err)
	}
	for name, pair := range map[string][2]process{
		"another process":             {{413, 1000}, expected},
		"a later one with its id":     {{412, 1001}, expected},
		"none, where none is running": {},
	} {
		if checkPeer(pair[0], pair[1]) == nil {
			t.Errorf("%s was taken for the peer", name)
		}
	}
}

func TestATicketIsReadOnlyFromAHelpersName(t *testing.T) {
	made := newTicket(process{412, 1000})
	if read, ok := parseTicket(made.String()); !ok || read != made {
		t.Errorf("%s reads as %v, %v", made, read, ok)
	}
	if newTicket(made.caller) == made {
		t.Error("two tickets of one caller are the same")
	}
	for _, name := range []string{"puppet", "nodetrust-helper", made.String() + " x", made.String() + `\..\lsass`} {
		if _, ok := parseTicket(name); ok {
			t.Errorf("%q was taken for a helper's name", name)
		}
	}
}

// converse runs work as a helper would, over a pipe without a buffer.
func converse(caller Caller, work Work) (int, error) {
	callersEnd, helpersEnd := net.Pipe()
	go func() {
		defer func() { _ = helpersEnd.Close() }()
		_ = serve(helpersEnd, work)
	}()
	return attend(callersEnd, Job{Args: []string{"identity", "store"}}, caller)
}

func TestTheHelperUsesTheCallersStreamsAndFiles(t *testing.T) {
	var out, errOut bytes.Buffer
	var written string
	code, err := converse(Caller{
		In: strings.NewReader("yes\n"), Out: &out, Err: &errOut,
		ReadSecret: func(secret Secret) (string, error) { return "the " + secret.What, nil },
		ReadInput: func(path string, _ limit.Size) ([]byte, error) {
			return nil, finding.Invalidf("%s is too large", path)
		},
		WriteOutput: func(path string, output []byte, isSecret bool) error {
			written = fmt.Sprintf("%s%v %v", path, output, isSecret)
			return nil
		},
	}, func(job Job, caller Caller) int {
		answer, _ := io.ReadAll(caller.In)
		secret, _ := caller.ReadSecret(Secret{What: "token"})
		_, err := caller.ReadInput("peer.json", limit.Settings)
		_, _ = fmt.Fprintf(caller.Out, "%v %q %s \xff", job.Args, answer, secret)
		_, _ = fmt.Fprint(caller.Err, err, finding.IsInvalid(err))
		_ = caller.WriteOutput("key", []byte{1}, true)
		return 3
	})
	want := []any{3, nil, "[identity store] \"yes\\n\" the token \xff", "peer.json is too large true", "key[1] true"}
	if diff := cmp.Diff(want, []any{code, err, out.String(), errOut.String(), written}); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyConjurEntriesLeaveTheCaller(t *testing.T) {
	conjurs := []machine.Credential{
		{Target: "conjur.example.com:443", User: "host/web1", Blob: []byte("key")},
		{Target: "https://conjur.example.com/authn:password", User: "password", Blob: []byte("key")},
	}
	others := []machine.Credential{
		{Target: "git:https://example.com", User: "admin", Blob: []byte("password")},
		{Target: "fileserver", User: "host/web1", Foreign: true},
	}
	for _, c := range []struct {
		name       string
		have, want []machine.Credential
		err        error
		fails      bool
	}{
		{name: "a vault", have: append(others, conjurs...), want: conjurs},
		{name: "a network logon", err: machine.ErrNoVault},
		{name: "a vault that cannot be read", err: errors.New("broken"), fails: true},
	} {
		var got []machine.Credential
		var failure error
		_, err := converse(Caller{Credentials: func() ([]machine.Credential, error) { return c.have, c.err }},
			func(_ Job, caller Caller) int {
				got, failure = caller.Credentials()
				return 0
			})
		if diff := cmp.Diff(c.want, got); diff != "" || err != nil || (failure != nil) != c.fails {
			t.Errorf("%s: %v, %v\n%s", c.name, err, failure, diff)
		}
	}
}

func TestAHelperThatDiesGivesNoExitCode(t *testing.T) {
	callersEnd, helpersEnd := net.Pipe()
	go func() {
		_, _ = helpersEnd.Read(make([]byte, 4096))
		_ = helpersEnd.Close()
	}()
	if _, err := attend(callersEnd, Job{}, Caller{}); err == nil || finding.IsInvalid(err) {
		t.Errorf("the error is %v", err)
	}
}
