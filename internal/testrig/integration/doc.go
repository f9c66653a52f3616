// Package integration tests the built binary against real programs: Wine, Puppet, eyaml,
// PowerShell, OpenSSL and the kernel. Run it with `make integration`, as root on Debian.
package integration
