package ownership

import (
	"bytes"
	"io"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text"
)

// isPrivateKey goes by the names that eyaml and Puppet use, and else by the content.
// A file that cannot be read may be one.
func isPrivateKey(m *machine.Machine, place machine.Place) bool {
	if place.Info.Kind != machine.File {
		return false
	}
	name := strings.ToLower(m.Base(place.Path))
	if strings.HasSuffix(name, ".pem") &&
		(strings.HasPrefix(name, "private") || m.Base(m.Dir(place.Path)) == "private_keys") {
		return true
	}
	file, err := m.Open(place.Path)
	if err != nil {
		return true
	}
	defer func() { _ = file.Close() }()
	const enough = 64 << 10 // for a key behind a chain of certificates
	start, err := io.ReadAll(io.LimitReader(file, enough))
	return err != nil || isDERPrivateKey(start) || bytes.Contains(text.Decode(start), []byte("PRIVATE KEY-----"))
}

// isDERPrivateKey knows PKCS #1, PKCS #8 and SEC 1: a sequence that opens with a version of 0 or 1.
func isDERPrivateKey(data []byte) bool {
	if len(data) < 8 || data[0] != 0x30 || data[1] > 0x82 {
		return false
	}
	body := data[2+max(int(data[1])-0x80, 0):]
	return body[0] == 2 && body[1] == 1 && body[2] <= 1
}
