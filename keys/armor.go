package keys

import (
	"bytes"
	"encoding/base64"
	"errors"
	"regexp"
	"strings"
)

// The PEM labels.
const (
	publicLabel      = "PUBLIC KEY"
	rsaPublicLabel   = "RSA PUBLIC KEY"
	privateLabel     = "PRIVATE KEY"
	rsaPrivateLabel  = "RSA PRIVATE KEY"
	ecPrivateLabel   = "EC PRIVATE KEY"
	encryptedLabel   = "ENCRYPTED PRIVATE KEY"
	sshPrivateLabel  = "OPENSSH PRIVATE KEY"
	certificateLabel = "CERTIFICATE"
	requestLabel     = "CERTIFICATE REQUEST"
	parametersLabel  = "EC PARAMETERS"
)

const (
	beginMark = "-----BEGIN "
	endMark   = "-----END "
	dashes    = "-----"
	columns   = 64
)

// block is one PEM block. encoding/pem reads only the forms that were never damaged.
type block struct {
	label string
	der   []byte
	// cipher is the DEK-Info of a key encrypted in OpenSSL's old way.
	cipher string
	// before, body and after are the text around and between the two marks, as it was saved.
	before, body, after string
}

func (b block) encode() []byte { return b.appendTo(make([]byte, 0, len(b.der)*3/2+128)) }

// appendTo does without encoding/pem, with which an audit takes over a fifth longer.
func (b block) appendTo(out []byte) []byte {
	out = append(out, beginMark+b.label+dashes+"\n"...)
	if b.cipher != "" {
		out = append(out, "Proc-Type: 4,ENCRYPTED\nDEK-Info: "+b.cipher+"\n\n"...)
	}
	const bytesPerLine = columns / 4 * 3
	for der := b.der; len(der) > 0; der = der[min(len(der), bytesPerLine):] {
		out = append(base64.StdEncoding.AppendEncode(out, der[:min(len(der), bytesPerLine)]), '\n')
	}
	return append(out, endMark+b.label+dashes...)
}

var errNoBlock = errors.New("no PEM block")

var cipherHeaders = regexp.MustCompile(`^\s*Proc-Type:\s*4,ENCRYPTED\s+DEK-Info:\s*([A-Za-z0-9-]+,[0-9A-Fa-f]+)\s+`)

// firstBlock finds the first block that is more than an EC key's parameters.
func firstBlock(text string) (block, error) {
	for offset := 0; ; {
		before, rest, found := strings.Cut(text[offset:], beginMark)
		if !found {
			return block{}, errNoBlock
		}
		b := block{before: text[:offset+len(before)]}
		b.label, rest, _ = strings.Cut(rest, dashes)
		if b.body, b.after, found = strings.Cut(rest, endMark+b.label+dashes); !found {
			return block{}, errors.New("it is cut short: the END line is missing, or does not fit the BEGIN line")
		}
		if b.label != parametersLabel {
			return b, b.decode()
		}
		offset = len(text) - len(b.after)
	}
}

// payload is the base64 text, with its line breaks.
func (b *block) payload() string {
	payload := b.body
	if strings.Contains(payload, `\`) {
		payload = strings.NewReplacer(`\n`, "\n", `\r`, "\r").Replace(payload)
	}
	if strings.Contains(payload, ":") {
		if headers := cipherHeaders.FindStringSubmatch(payload); headers != nil {
			b.cipher = headers[1]
			return payload[len(headers[0]):]
		}
	}
	return payload
}

func (b *block) decode() (err error) {
	payload := b.payload()
	if b.der, err = base64.StdEncoding.DecodeString(payload); err == nil {
		return nil
	}
	if b.der, err = base64.StdEncoding.DecodeString(strings.Join(strings.Fields(payload), "")); err != nil {
		return errors.New("the text between BEGIN and END is damaged: it is not base64")
	}
	return nil
}

// isEncodedAs reports whether data is exactly the block's canonical text, but for a final newline.
func (b block) isEncodedAs(data []byte) bool {
	var room [1024]byte // enough for a public key, which then needs no allocation
	return bytes.Equal(bytes.TrimSuffix(data, []byte("\n")), b.appendTo(room[:0]))
}
