package puppet

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/internal/text"
)

var altNamesID = asn1.ObjectIdentifier{2, 5, 29, 17}

// The tags of the two kinds of alternative name that Puppet knows.
const dnsNameTag, addressTag = 2, 7

// bareAltName is an entry of dns_alt_names without its kind.
func bareAltName(entry string) string {
	return strings.TrimPrefix(strings.TrimPrefix(entry, "DNS:"), "IP:")
}

// parseAltNames encodes entries of dns_alt_names, each once.
func parseAltNames(entries []string) (names []asn1.RawValue, err error) {
	for _, entry := range entries {
		bare := bareAltName(entry)
		name := asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: dnsNameTag, Bytes: []byte(bare)}
		if address, err := netip.ParseAddr(bare); err == nil && !strings.HasPrefix(entry, "DNS:") {
			name.Tag, name.Bytes = addressTag, address.AsSlice()
		} else if strings.HasPrefix(entry, "IP:") || !puppetconf.IsHostName(strings.TrimPrefix(bare, "*.")) {
			return nil, finding.Invalidf("%q is neither a host name nor an IP address", entry)
		}
		if !hasAltName(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

func hasAltName(names []asn1.RawValue, name asn1.RawValue) bool {
	return slices.ContainsFunc(names, func(other asn1.RawValue) bool {
		return other.Tag == name.Tag && slices.Equal(other.Bytes, name.Bytes)
	})
}

// withAltNames returns the certificate's extensions with these host names and, as Puppet does, its certname.
// It returns nil if no names are given, or if they are those that it has.
func (c certificate) withAltNames(entries []string) ([]pkix.Extension, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	if certname := c.Subject.CommonName; puppetconf.IsHostName(certname) {
		entries = slices.Concat([]string{"DNS:" + certname}, entries)
	}
	names, err := parseAltNames(entries)
	if err != nil {
		return nil, err
	}
	extensions := slices.Clone(c.Extensions)
	var old []asn1.RawValue
	at := slices.IndexFunc(extensions, func(e pkix.Extension) bool { return e.Id.Equal(altNamesID) })
	if at < 0 {
		at, extensions = len(extensions), append(extensions, pkix.Extension{Id: altNamesID})
	} else if _, err := asn1.Unmarshal(extensions[at].Value, &old); err != nil {
		return nil, err
	}
	for _, name := range old {
		if name.Tag != dnsNameTag && name.Tag != addressTag {
			names = append(names, name)
		}
	}
	isNew := func(name asn1.RawValue) bool { return !hasAltName(old, name) }
	if len(names) == len(old) && !slices.ContainsFunc(names, isNew) {
		return nil, nil
	}
	extensions[at].Value, err = asn1.Marshal(names)
	return extensions, err
}

// namesLostTo returns the host names that a certificate is good for, and its successor is not.
func (c certificate) namesLostTo(successor certificate) []string {
	kept := successor.hostNames()
	return slices.DeleteFunc(c.hostNames(), func(name string) bool { return slices.Contains(kept, name) })
}

func (r *hostRenewer) warnOfLostNames(old, renewed certificate) {
	if lost := old.namesLostTo(renewed); len(lost) > 0 {
		r.Findings.AddAs(finding.Warning, finding.PuppetServerName, old.path,
			fmt.Sprintf("the renewed certificate is not for %s, as the old one was. An agent that uses such a name "+
				"will refuse the server", text.Join(lost)),
			finding.Decide("if an agent uses such a name, renew the certificate again with all the names, before you "+
				"reload the server"))
	}
}
