package puppetconf

import "github.com/nodetrust/nodetrust/internal/machine"

// SSLSettings is what Puppet resets on every run, with no line in its log.
var SSLSettings = []struct {
	Name, Mode string
	Kind       machine.Kind
	// IsRare marks a file that an agent no longer has once it is enrolled.
	IsRare bool
}{
	{Name: "ssldir", Mode: "0771", Kind: machine.Directory},
	{Name: "certdir", Mode: "0755", Kind: machine.Directory},
	{Name: "publickeydir", Mode: "0755", Kind: machine.Directory},
	{Name: "requestdir", Mode: "0755", Kind: machine.Directory},
	{Name: "privatekeydir", Mode: "0750", Kind: machine.Directory},
	{Name: "privatedir", Mode: "0750", Kind: machine.Directory},
	{Name: "hostprivkey", Mode: "0640", Kind: machine.File},
	{Name: "hostcert", Mode: "0644", Kind: machine.File},
	{Name: "localcacert", Mode: "0644", Kind: machine.File},
	{Name: "hostcrl", Mode: "0644", Kind: machine.File},
	{Name: "passfile", Mode: "0640", Kind: machine.File, IsRare: true},
	{Name: "hostcsr", Mode: "0644", Kind: machine.File, IsRare: true},
	{Name: "hostpubkey", Mode: "0644", Kind: machine.File, IsRare: true},
}
