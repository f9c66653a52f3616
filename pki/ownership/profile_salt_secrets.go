package ownership

import (
	"slices"

	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
)

// addSaltSecrets lists the secrets that a daemon may have beside its own pair, as patterns. It must be able to read
// $daemon_secrets once they are closed; $secrets are for other accounts, or are covered by other rules.
func (f profileReader) addSaltSecrets(v variables, c *saltconf.Config) {
	daemons := []string{
		f.m.Join(c.PKIDir, "nacl"), f.ownSecret(c, c.Settings.Get("nacl.config").Get("sk_file")),
		f.ownSecret(c, c.Settings.Get("ssl").Get("keyfile")),
	}
	gpgKeyDir := f.gpgKeyDir(c)
	others := []string{f.m.Join(gpgKeyDir, "secring.gpg"), f.m.Join(gpgKeyDir, "private-keys-v1.d", "*")}
	if c.Role == saltconf.Master {
		for _, api := range []string{"rest_cherrypy", "rest_tornado"} {
			daemons = append(daemons, f.ownSecret(c, c.Settings.Get(api).Get("ssl_key")))
		}
		// Whoever reads a .USER_key can give the master jobs as that user.
		others = append(others, f.m.Join(c.CacheDir, ".*_key"), f.m.Join(c.CacheDir, "sessions", "*"),
			f.m.Join(c.PKIDir, "ssh", "salt-ssh.rsa"), f.ownSecret(c, c.Settings.Get("ssh_priv")))
	}
	if c.Role == saltconf.Proxy {
		others = append(others, f.m.Join(c.PKIDir, "*", "minion.pem")) // those of proxies with settings of their own
	}
	if c.IsCluster() {
		others = append(others, f.m.Join(c.KeyStore, "*.pem"), f.m.Join(c.KeyStore, ".aes"))
	}
	isUnset := func(path string) bool { return path == "" }
	v["$daemon_secrets"], v["$secrets"] = slices.DeleteFunc(daemons, isUnset), slices.DeleteFunc(others, isUnset)
}

// ownSecret returns the file that a setting names, if it is in Salt's directories. One elsewhere may serve other
// programs too, which closing it would stop.
func (f profileReader) ownSecret(c *saltconf.Config, setting python.Value) string {
	path := setting.String()
	if !setting.IsTrue() || !f.m.IsAbs(path) || !f.m.Within(c.ConfigDir, path) && !f.m.Within(c.PKIDir, path) {
		return ""
	}
	return path
}
