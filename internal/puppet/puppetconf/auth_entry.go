package puppetconf

import (
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/puppet/hocon"
	"github.com/nodetrust/nodetrust/internal/truth"
)

// Client is who sends a request. The zero Client has no certificate.
type Client struct {
	// Name is the certname.
	Name string
	// Certificate is nil if only the name is known.
	Certificate *x509.Certificate
}

func (c Client) withCLIAuth() Client {
	extended := *cmp.Or(c.Certificate, &x509.Certificate{})
	cliAuth := pkix.Extension{Id: cliAuthOID, Value: []byte("true")}
	extended.Extensions = append(slices.Clip(extended.Extensions), cliAuth)
	return Client{c.Name, &extended}
}

// entry is one member of a rule's allow or deny. One that asks for a permission of Puppet Enterprise's RBAC is the
// zero entry, and covers no certificate.
type entry struct {
	name       string
	extensions map[string]hocon.Value
	isUnknown  bool
}

func parseEntries(value hocon.Value) (entries []entry, err error) {
	for _, item := range oneOrMany(value) {
		e := entry{name: cmp.Or(item.Text, item.Get("certname").Text), extensions: item.Get("extensions").Fields}
		for name, wanted := range e.extensions {
			if slices.ContainsFunc(oneOrMany(wanted), isNoString) {
				return nil, fmt.Errorf("needs a text in quotes as the value of %s", name)
			}
		}
		switch {
		case item.Get("rbac").Kind == hocon.Object:
			e = entry{}
		case isNoString(item) || (e.name == "") == (e.extensions == nil):
			return nil, errors.New("has an entry that is neither a name, nor one of certname, extensions and rbac")
		case e.name != "" && matcherOf(e.name) == nil && !backReference.MatchString(e.name):
			return nil, fmt.Errorf("names %q, which is not a certname, a *.domain or a /regex/", e.name)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func isNoString(value hocon.Value) bool {
	_, err := strconv.Atoi(value.Text)
	return value.IsBoolean() || value.IsBare && err == nil
}

func (e entry) covers(client Client, captures []string) truth.Value {
	switch {
	case e.isUnknown, e.extensions != nil && client.Certificate == nil:
		return truth.Maybe
	case e.extensions != nil:
		covers := truth.Yes
		for name, wanted := range e.extensions {
			covers = covers.And(hasExtension(client.Certificate, name, wanted))
		}
		return covers
	case e.name == "":
		return truth.No
	}
	matches := matcherOf(backReference.ReplaceAllStringFunc(e.name, func(reference string) string {
		if n, err := strconv.Atoi(reference[1:]); err == nil && n < len(captures) {
			return strings.ToLower(captures[n])
		}
		return reference
	}))
	if matches == nil {
		return truth.Maybe
	}
	covers := matches(client.Name)
	if client.Certificate == nil {
		return covers.Or(truth.Maybe)
	}
	for _, name := range client.Certificate.DNSNames {
		covers = covers.Or(matches(name))
	}
	return covers
}

// The forms of a name in an entry.
var (
	backReference = regexp.MustCompile(`\$\d+`)
	domainName    = regexp.MustCompile(`^(\w[-\w]*\.)+[-\w]+$`)
	wildcardName  = regexp.MustCompile(`^\*(\.\w[-\w]*)+$`)
	opaqueName    = regexp.MustCompile(`^\w[-.@\w]*$`)
)

// matcherOf is nil for a name that has none of the forms.
func matcherOf(written string) func(name string) truth.Value {
	var wanted []string
	switch {
	case written == "*":
	case domainName.MatchString(written), wildcardName.MatchString(written):
		wanted = labelsOf(strings.TrimPrefix(written, "*."))
	case opaqueName.MatchString(written): // It is taken for one label, so one that ends in a dot matches nothing.
		wanted = []string{written}
	case len(written) > 1 && written[0] == '/' && written[len(written)-1] == '/':
		pattern := javaPattern(written[1 : len(written)-1])
		return func(name string) truth.Value {
			if pattern == nil {
				return truth.Maybe
			}
			return truth.Of(pattern.MatchString(name))
		}
	default:
		return nil
	}
	// Puppet's own build compares labels from the right only as far as the shorter name goes. Debian's wants them all.
	return func(name string) truth.Value {
		labels := labelsOf(name)
		n := min(len(wanted), len(labels))
		isWhole := n == len(wanted) && (n == len(labels) || written[0] == '*')
		endsAlike := slices.Equal(wanted[len(wanted)-n:], labels[len(labels)-n:])
		return truth.Of(endsAlike).And(truth.Of(isWhole).Or(truth.Maybe))
	}
}

func labelsOf(name string) []string {
	return strings.Split(strings.ToLower(strings.TrimRight(name, ".")), ".")
}

func hasExtension(c *x509.Certificate, name string, wanted hocon.Value) truth.Value {
	if name == "subject-alt-name" || name == "2.5.29.17" {
		return hasAltName(c, wanted)
	}
	oid, isKnown := ExtensionOID(name)
	has := truth.No
	for _, extension := range c.Extensions {
		value := string(extension.Value) // Old releases of Puppet wrote the bare text.
		_, _ = asn1.Unmarshal(extension.Value, &value)
		switch {
		case !slices.Contains(textsOf(wanted), value):
		case isKnown:
			has = has.Or(truth.Of(extension.Id.String() == oid))
		default: // The site's custom_trusted_oid_mapping.yaml may give it that name.
			has = truth.Maybe
		}
	}
	return has
}

func hasAltName(c *x509.Certificate, wanted hocon.Value) (has truth.Value) {
	held := map[string][]string{"dns-name": c.DNSNames, "ip": lists.Map(c.IPAddresses, net.IP.String)}
	for kind, listed := range wanted.Fields {
		names, isModelled := held[kind]
		if !isModelled {
			has = has.Or(truth.Maybe)
		}
		for _, name := range textsOf(listed) {
			has = has.Or(truth.Of(slices.Contains(names, name)))
		}
	}
	return has
}
