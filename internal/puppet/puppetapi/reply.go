package puppetapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// Reply is a server's answer.
type Reply struct {
	Status int
	Body   []byte
	// Date is the server's time, or zero if it gave none.
	Date time.Time
	// IsFromPuppet reports whether the reply names a version of Puppet.
	IsFromPuppet bool
}

// Complaint is the first line of what Puppet says of an error. It is empty for any other reply.
func (r Reply) Complaint() string {
	if !r.IsFromPuppet || r.Status < http.StatusBadRequest {
		return ""
	}
	var document struct{ Message string }
	_ = json.Unmarshal(r.Body, &document) // Some errors come as plain text.
	line, _, _ := strings.Cut(cmp.Or(document.Message, string(r.Body)), "\n")
	return strings.ToValidUTF8(line, "")
}

// SignsInBulk reads the answer to Services. From Puppet Server 8.4, `puppetserver ca sign` takes a route of its own.
func (r Reply) SignsInBulk() bool {
	var services map[string]struct {
		Version string `json:"service_version"`
	}
	_ = json.Unmarshal(r.Body, &services) // With no version it is not known to.
	var major, minor int
	_, _ = fmt.Sscanf(services["ca"].Version, "%d.%d", &major, &minor)
	return major > 8 || major == 8 && minor >= 4
}
