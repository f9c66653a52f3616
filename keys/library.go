package keys

import (
	"errors"
	"fmt"
	"strings"
)

// library is the code that Salt loads keys with. Each is strict where the other is lax.
type library int

const (
	pycryptodome library = iota
	cryptography
)

func (l library) load(k *Key, as Kind) error {
	fits := k.Kind == as
	if l == pycryptodome && as == Public {
		// It finds a public key in whatever holds one, but for a request.
		fits = fits || k.Kind == Private || k.Kind == Certificate
	}
	switch {
	case !fits:
		return fmt.Errorf("it is %s, where %s is needed", k.Kind.Describe(), as.Describe())
	case l == pycryptodome && k.Algorithm != RSA:
		return errors.New("it is not an RSA key")
	case len(k.Defects) == 0:
		return nil
	case k.Has(UTF16, DER, EscapedNewline),
		l == pycryptodome && !pycryptodomeReads(k), l == cryptography && !cryptographyReads(k):
		return errors.New("it has " + k.DescribeDefects())
	}
	return nil
}

func pycryptodomeReads(k *Key) bool {
	text, b := string(k.text), k.block
	if k.Has(OpenSSH) {
		return strings.HasPrefix(text, "ssh-rsa ") || strings.HasPrefix(text, beginMark)
	}
	// Its pattern for the label runs on to the last dashes and space before the first LF.
	firstLine, _, _ := strings.Cut(b.body+dashes+b.after, "\n")
	labelRunsOn := strings.Contains(firstLine, dashes) && b.after != ""
	// It removes spaces before it looks for the lines of BEGIN and END.
	packed := strings.ReplaceAll(b.body, " ", "")
	marksStandAlone := strings.TrimLeft(packed, "\r\n\t") != packed && strings.TrimRight(packed, "\r\n\t") != packed
	return strings.HasPrefix(text, beginMark) && b.before == "" &&
		strings.TrimSpace(b.after) == "" && marksStandAlone && !labelRunsOn
}

func cryptographyReads(k *Key) bool {
	// It takes what stands above a blank line for headers.
	body := strings.TrimLeft(k.block.body, " \t\r\n")
	return !k.Has(OpenSSH, WrongLabel) && !strings.Contains(body, "\n\n") && !strings.Contains(body, "\r\n\r\n")
}
