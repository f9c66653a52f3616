package commands

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// A secret is sometimes given where the name of its file belongs. No message may then repeat that "name".

var secretShapes = regexp.MustCompile(strings.Join([]string{
	`-----BEGIN |PRIVATE KEY-----`,                  // PEM
	`^\s*(MI[GHI]|LS0tLS1)[A-Za-z0-9+/=\s\\]{60,}$`, // the body of a key alone, or its PEM in base64
	`(?s)machine\s.*\spassword\s`,                   // a netrc
	`^\s*[a-z0-9]{50,56}\s*$`,                       // a Conjur API key or host factory token
}, "|"))

// isPasted reports whether a word is no file's name, and has the shape of something that a secret's file holds.
func isPasted(word string) bool {
	if !secretShapes.MatchString(word) {
		return false
	}
	_, err := os.Lstat(word)
	return err != nil
}

// pastedError is of no class, like the error for any other file that is missing.
func pastedError(what string) error {
	return fmt.Errorf("%s must name a file, but looks like the contents of one, and is not shown since it may be a "+
		"secret. Save it to a file, and give the file's name", what)
}

// refusePasted stops a call in which a file's contents stand for its name.
func (c *call) refusePasted() error {
	for _, f := range c.command.Flags {
		if takesPath(f) && slices.ContainsFunc(c.list(f), isPasted) {
			return pastedError("the value of --" + flagName(f))
		}
	}
	if strings.HasPrefix(c.name(), "key ") && slices.ContainsFunc(c.args, isPasted) {
		return pastedError("an argument")
	}
	return nil
}

// readSecretFile reads the file that a flag names. A passphrase can have any shape, so the
// flag's value is shown only if there is a file of that name.
func (c *call) readSecretFile(f cli.Flag) ([]byte, error) {
	path := c.text(f)
	data, err := c.readInput(path, limit.Key)
	if failure, ok := errors.AsType[*fs.PathError](err); ok && path != "-" {
		if _, err := os.Lstat(path); err != nil {
			return nil, fmt.Errorf("the file that --%s names cannot be opened: %w. The name is not shown, in case it "+
				"is the secret itself", flagName(f), failure.Err)
		}
	}
	return data, err
}
