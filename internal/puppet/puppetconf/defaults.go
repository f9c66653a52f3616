package puppetconf

import (
	_ "embed" // for the names of Puppet's settings
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
)

// settingNames lists the settings of Puppet 7 and 8: the only ones that may follow a $.
//
//go:embed settings.txt
var settingNames string

// pathDefaults holds the settings that are paths and have one default in every layout.
var pathDefaults = map[string]string{
	"certdir":         "$ssldir/certs",
	"publickeydir":    "$ssldir/public_keys",
	"requestdir":      "$ssldir/certificate_requests",
	"privatekeydir":   "$ssldir/private_keys",
	"privatedir":      "$ssldir/private",
	"passfile":        "$privatedir/password",
	"hostcsr":         "$requestdir/$certname.pem",
	"hostcert":        "$certdir/$certname.pem",
	"hostprivkey":     "$privatekeydir/$certname.pem",
	"hostpubkey":      "$publickeydir/$certname.pem",
	"localcacert":     "$certdir/ca.pem",
	"hostcrl":         "$ssldir/crl.pem",
	"cacert":          "$cadir/ca_crt.pem",
	"cakey":           "$cadir/ca_key.pem",
	"capub":           "$cadir/ca_pub.pem",
	"cacrl":           "$cadir/ca_crl.pem",
	"rootkey":         "$cadir/root_key.pem",
	"csrdir":          "$cadir/requests",
	"signeddir":       "$cadir/signed",
	"serial":          "$cadir/serial",
	"cert_inventory":  "$cadir/inventory.txt",
	"statedir":        "$vardir/state",
	"client_datadir":  "$vardir/client_data",
	"lastrunreport":   "$statedir/last_run_report.yaml",
	"lastrunfile":     "$publicdir/last_run_summary.yaml",
	"csr_attributes":  "$confdir/csr_attributes.yaml",
	"reportdir":       "$vardir/reports",
	"libdir":          "$vardir/lib",
	"bucketdir":       "$vardir/bucket",
	"clientbucketdir": "$vardir/clientbucket",
	"clientyamldir":   "$vardir/client_yaml",
	"yamldir":         "$vardir/yaml",
	"server_datadir":  "$vardir/server_data",
	"devicedir":       "$vardir/devices",
	"graphdir":        "$statedir/graphs",
	"deviceconfdir":   "$confdir/devices",
	"environmentpath": "$codedir/environments",

	"agent_catalog_run_lockfile": "$statedir/agent_catalog_run.lock",
	"agent_disabled_lockfile":    "$statedir/agent_disabled.lock",
}

var textDefaults = map[string]string{
	"server": "puppet", "ca_server": "$server", "report_server": "$server", "node_name_value": "$certname",
	"masterport": "8140", "serverport": "$masterport", "ca_port": "$serverport",
	"http_proxy_host": "none", "http_proxy_port": "3128", "http_proxy_user": "none", "http_proxy_password": "none",
	"no_proxy": "localhost, 127.0.0.1", "hostcert_renewal_interval": "30d",
	"user": "puppet", "group": "puppet", "environment": "production",
	"certificate_revocation": "chain", "manage_internal_file_permissions": "true",
}

// knowsDefault reports whether the tables hold the default of a setting.
func (c *Config) knowsDefault(name string) bool {
	_, isPath := c.defaultOf(name)
	return isPath || name == "certname" || textDefaults[name] != ""
}

func (c *Config) defaultOf(name string) (value func() string, isPath bool) {
	fixed := func(s string) func() string { return func() string { return s } }
	switch name {
	case "certname":
		return func() string { return strings.TrimSuffix(strings.ToLower(c.m.FQDN()), ".") }, false
	case "cadir":
		return c.defaultCADir, true
	case "hiera_config":
		return func() string {
			if c.m.MayExist(c.m.Join(c.Get("codedir"), "hiera.yaml")) {
				return "$codedir/hiera.yaml"
			}
			return "$confdir/hiera.yaml"
		}, true
	}
	l := c.defaults
	layoutDefaults := map[string]string{
		"confdir": c.ConfDir, "codedir": l.codeDir, "vardir": l.varDir, "ssldir": l.sslDir, "logdir": l.logDir,
		"rundir": l.runDir, "publicdir": l.publicDir,
	}
	if path, ok := layoutDefaults[name]; ok {
		return fixed(path), true
	}
	if path, ok := pathDefaults[name]; ok {
		return fixed(path), true
	}
	return fixed(textDefaults[name]), false
}

// defaultCADir prefers the place that Puppet 6 used, which `ca setup` leaves as a link.
func (c *Config) defaultCADir() string {
	if c.layout.caDir == "" {
		return ""
	}
	trail, err := c.m.Trace(c.m.Join(c.Get("ssldir"), "ca"))
	// A server's CA may lie in an ssldir that the caller cannot search.
	if err == nil || !machine.IsAbsent(err) && c.HasServer && !c.m.Exists(c.layout.caDir) {
		return trail.Path
	}
	return c.layout.caDir
}
