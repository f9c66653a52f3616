// Package puppet finds, audits and repairs the ssldir of a Puppet agent and the directory of a CA.
package puppet

import (
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetconf"
	"github.com/nodetrust/nodetrust/keys"
)

// directory is an ssldir or a CA's directory, with the settings that lead to it.
type directory struct {
	keydir.Dir
	config *puppetconf.Config
	// isNamed marks a directory that the caller gave with --ssldir or --cadir.
	isNamed bool
	// isElsewhere marks a named directory that is not the one in the settings.
	isElsewhere bool
	// scope is how the caller asked for it.
	scope keydir.Scope
	// caHost is the CA that answered, if the servers were asked.
	caHost string
	// lastNode is the name under which the agent last asked for a catalog, if that is known.
	lastNode string
}

// fingerprint is what Puppet prints for a file. It is empty unless the file holds a certificate or request.
func fingerprint(f keydir.File) string {
	if f.Key == nil {
		return ""
	}
	printed, _ := f.Key.Fingerprint(keys.PuppetStyle, keys.SHA256) // a bare key has none
	return printed
}
