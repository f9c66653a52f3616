package localsystem

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// The caller sends the Job. From then on the helper sends requests, and waits for the reply to each.
// They must take turns, since Windows lets a read of a synchronous pipe hold up a write.

// verb is what a request asks for.
type verb string

const (
	readAnswer      verb = "read-answer"
	writeOut        verb = "write-out"
	writeErr        verb = "write-err"
	readInput       verb = "read-input"
	readSecret      verb = "read-secret"
	writeOutput     verb = "write-output"
	listCredentials verb = "list-credentials"
	exit            verb = "exit"
)

type request struct {
	Verb verb
	Path string
	Data []byte
	// Size bounds what is read.
	Size     limit.Size
	Secret   Secret
	IsSecret bool
	ExitCode int
}

type reply struct {
	Data        []byte
	Credentials []machine.Credential
	// Failure is the text of an error, and IsInvalid its class.
	Failure   string
	IsInvalid bool
}

// attend hands a job to the helper, and does what it asks until it names its exit code.
func attend(pipe io.ReadWriter, job Job, caller Caller) (int, error) {
	requests, replies := json.NewDecoder(pipe), json.NewEncoder(pipe)
	err := replies.Encode(job)
	for err == nil {
		var r request
		if err = requests.Decode(&r); err != nil {
			break
		}
		if r.Verb == exit {
			return r.ExitCode, nil
		}
		err = replies.Encode(caller.answer(r))
	}
	return 0, fmt.Errorf("the helper service ended before the command did (%w), so it may have made "+
		"only some of its changes; run the command again", err)
}

func (c Caller) answer(r request) (answer reply) {
	var err error
	switch r.Verb {
	case readAnswer:
		answer.Data = make([]byte, r.Size.Bytes)
		n, _ := c.In.Read(answer.Data) // nothing read is the end of the input, whatever its cause
		answer.Data = answer.Data[:n]
	case writeOut:
		_, err = c.Out.Write(r.Data)
	case writeErr:
		_, err = c.Err.Write(r.Data)
	case readInput:
		answer.Data, err = c.ReadInput(r.Path, r.Size)
	case readSecret:
		var secret string
		secret, err = c.ReadSecret(r.Secret)
		answer.Data = []byte(secret)
	case writeOutput:
		err = c.WriteOutput(r.Path, r.Data, r.IsSecret)
	case listCredentials:
		answer.Credentials, err = c.Credentials()
		answer.Credentials = slices.DeleteFunc(answer.Credentials, isUnrelated)
		if errors.Is(err, machine.ErrNoVault) {
			err = nil // Over WinRM or SSH there is no vault to copy from, and LocalSystem's still works.
		}
	default:
		err = fmt.Errorf("the helper service asked for %q, which is not known", r.Verb)
	}
	if err != nil {
		return reply{Failure: err.Error(), IsInvalid: finding.IsInvalid(err)}
	}
	return answer
}

// isUnrelated keeps the administrator's other passwords in the administrator's process.
func isUnrelated(c machine.Credential) bool {
	return c.Foreign || !strings.HasPrefix(c.User, "host/") && !strings.Contains(c.Target, "/authn:")
}

// serve takes the one job from the caller, and runs it.
func serve(pipe io.ReadWriter, work Work) error {
	r := &remote{requests: json.NewEncoder(pipe), replies: json.NewDecoder(pipe)}
	var job Job
	if err := r.replies.Decode(&job); err != nil {
		return err
	}
	code := work(job, r.caller())
	r.turn.Lock()
	defer r.turn.Unlock()
	return r.requests.Encode(request{Verb: exit, ExitCode: code})
}

// remote is the caller, as the helper reaches it.
type remote struct {
	turn     sync.Mutex
	requests *json.Encoder
	replies  *json.Decoder
}

func (r *remote) ask(question request) (answer reply, err error) {
	r.turn.Lock()
	defer r.turn.Unlock()
	if err = r.requests.Encode(question); err == nil {
		err = r.replies.Decode(&answer)
	}
	switch {
	case err != nil || answer.Failure == "":
		return answer, err
	case answer.IsInvalid:
		return answer, finding.Invalid(errors.New(answer.Failure))
	}
	return answer, errors.New(answer.Failure)
}

func (r *remote) caller() Caller {
	return Caller{
		In: stream{r, readAnswer}, Out: stream{r, writeOut}, Err: stream{r, writeErr},
		ReadInput: func(path string, size limit.Size) ([]byte, error) {
			answer, err := r.ask(request{Verb: readInput, Path: path, Size: size})
			return answer.Data, err
		},
		ReadSecret: func(secret Secret) (string, error) {
			answer, err := r.ask(request{Verb: readSecret, Secret: secret})
			return string(answer.Data), err
		},
		WriteOutput: func(path string, output []byte, isSecret bool) error {
			_, err := r.ask(request{Verb: writeOutput, Path: path, Data: output, IsSecret: isSecret})
			return err
		},
		Credentials: func() ([]machine.Credential, error) {
			answer, err := r.ask(request{Verb: listCredentials})
			return answer.Credentials, err
		},
	}
}

// stream is one of the caller's standard streams.
type stream struct {
	remote *remote
	verb   verb
}

func (s stream) Write(data []byte) (int, error) {
	if _, err := s.remote.ask(request{Verb: s.verb, Data: data}); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (s stream) Read(buffer []byte) (int, error) {
	answer, err := s.remote.ask(request{Verb: s.verb, Size: limit.Size{Bytes: int64(len(buffer))}})
	if err == nil && len(answer.Data) == 0 {
		err = io.EOF
	}
	return copy(buffer, answer.Data), err
}
