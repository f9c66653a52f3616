package puppet_test

import (
	"maps"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

const (
	svc          = "svc.example.test"
	svcCert      = sslDir + "/certs/" + svc + ".pem"
	svcKey       = sslDir + "/private_keys/" + svc + ".pem"
	webserver    = "/etc/puppetlabs/puppetserver/conf.d/webserver.conf"
	servicesPath = "/etc/puppetlabs/puppetserver/services.d/ca.cfg"
	caDisabled   = "puppetlabs.services.ca.certificate-authority-disabled-service/" +
		"certificate-authority-disabled-service\n"
	hieraPath = "/etc/puppetlabs/puppet/hiera.yaml"
	dbDir     = "/etc/puppetlabs/puppetdb"
	dbKey     = dbDir + "/ssl/private.pem"
	dbCert    = dbDir + "/ssl/public.pem"
	dbCA      = dbDir + "/ssl/ca.pem"
)

// serverCase breaks a sound server and CA, or changes it in a way that works.
type serverCase struct {
	change func(*site)
	want   []want
}

func runServerCases(t *testing.T, setUp func(*site), cases map[string]serverCase) {
	for title, c := range cases {
		t.Run(title, func(t *testing.T) {
			s := newCASite(t)
			s.disk[confPath] = "no_proxy = *\ncertname = " + name + "\nserver = " + name + "\n"
			setUp(s)
			c.change(s)
			s.start().finds(c.want...)
		})
	}
}

func (s *site) put(p puppettest.Pair, cert, key string) {
	s.disk[cert], s.disk[key] = p.PEM(), p.KeyPEM()
}

func (s *site) expired(certname string) puppettest.Pair {
	return s.ca.Redated(s.ca.Issue(certname), puppettest.Expired)
}

func (s *site) remove(paths ...string) {
	for _, path := range paths {
		delete(s.disk, path)
	}
}

func unchanged(*site) {}

func TestTheServersOwnCertname(t *testing.T) {
	const reissue = "issues itself a new certificate: systemctl restart puppetserver"
	runServerCases(t, func(s *site) {
		s.set("server = " + svc)
		s.disk[confPath] += "[master]\ncertname = " + svc + "\n"
		s.put(s.ca.Issue(svc), svcCert, svcKey)
	}, map[string]serverCase{
		"sound": {unchanged, nil},
		"expired": {func(s *site) { s.put(s.expired(svc), svcCert, svcKey) },
			fault(finding.PuppetCertExpired, svcCert, person, "nodetrust pki renew --server")},
		"a damaged certificate that the CA still has": {func(s *site) {
			s.disk[caDir+"/signed/"+svc+".pem"], s.disk[svcCert] = s.disk[svcCert], ""
		}, fault(finding.PuppetCertMissing, svcCert, person, "signed/"+svc+".pem "+svcCert)},
		"no key, and names that no setting has": {func(s *site) {
			s.disk[svcCert] = s.ca.Issue(svc, svc, "lb", "*.lb").PEM()
			s.remove(svcKey)
		}, fault(finding.PuppetKeyMissing, svcKey, person, "--section server dns_alt_names 'lb,*.lb'")},
		"another key": {func(s *site) { s.disk[svcKey] = s.own.KeyPEM() },
			fault(finding.PuppetKeyMismatch, svcCert, person, reissue)},
		"no key": {func(s *site) { s.remove(svcKey) }, fault(finding.PuppetKeyMissing, svcKey, person, reissue)},
		"only a key": {func(s *site) { s.remove(svcCert) },
			fault(finding.PuppetCertMissing, svcCert, person, "mv "+svcKey)},
		"another CA": {func(s *site) { s.put(puppettest.NewCA(s.t).Issue(svc), svcCert, svcKey) },
			fault(finding.PuppetCertUntrusted, svcCert, person, reissue)},
		"revoked": {func(s *site) {
			pair := s.ca.Issue(svc)
			s.put(pair, svcCert, svcKey)
			s.disk[caCRLs] = s.ca.CRLs(puppettest.Valid, pair)
			s.disk[crlPath] = s.disk[caCRLs]
		}, fault(finding.PuppetCertRevoked, svcCert, person, reissue)},
		"a CA issues its own": {func(s *site) { s.remove(svcCert, svcKey) }, nil},
		"the agent never ran": {func(s *site) { s.remove(certPath, keyPath, signedPath) }, nil},
		"a compiler asks its CA": {func(s *site) {
			s.disk[servicesPath] = caDisabled
			s.put(s.expired(svc), svcCert, svcKey)
		}, fault(finding.PuppetCertExpired, svcCert, person, "nodetrust pki renew --certname "+svc)},
		"a compiler that has lost its key": {func(s *site) { s.disk[servicesPath] = caDisabled; s.remove(svcKey) },
			fault(finding.PuppetKeyMissing, svcKey, person, "puppet ssl submit_request --certname "+svc)},
	})
}

func TestTheWebserversFiles(t *testing.T) {
	const cert, key = "/etc/tls/cert.pem", "/etc/tls/key.pem"
	const settings = "ssl-port: 8140, ssl-cert: " + cert + ", ssl-key: " + key + ", ssl-ca-cert: " + bundlePath
	runServerCases(t, func(s *site) {
		s.disk[webserver] = "webserver: {" + settings + "}"
		s.put(s.ca.Issue(svc, svc, name), cert, key)
	}, map[string]serverCase{
		"sound":            {unchanged, nil},
		"both in one file": {func(s *site) { s.disk[key] = s.disk[cert] + s.disk[key] }, nil},
		"expired": {func(s *site) { s.put(s.expired(name), cert, key) },
			fault(finding.PuppetCertExpired, cert, person, "that ssl-cert and ssl-key name in "+webserver)},
		"one of several servers": {func(s *site) {
			s.disk[webserver] = "webserver.puppet-server: {" + settings + "}"
			s.remove(key)
		}, fault(finding.PuppetKeyMissing, key, person, "systemctl restart puppetserver")},
		"not for the host": {func(s *site) { s.put(s.ca.Issue(svc), cert, key) },
			fault(finding.PuppetServerName, name+":8140", person, "server = "+svc)},
		"no CRL": {func(s *site) { s.disk[webserver] = "webserver: {" + settings + ", ssl-crl-path: /crl.pem}" },
			fault(finding.PuppetCRLMissing, "/crl.pem", person, "ca_crl.pem")},
		"one alone": {func(s *site) { s.disk[webserver] = "webserver: {ssl-port: 8140, ssl-cert: " + cert + "}" },
			fault(finding.PuppetConfigInvalid, webserver, person, "does not set ssl-key and ssl-ca-cert")},
	})
}

func TestTheServersNames(t *testing.T) {
	const alias = "config.example.test"
	set := func(line string) func(*site) { return func(s *site) { s.set(line) } }
	runServerCases(t, func(s *site) {
		s.disk["/etc/hosts"] = "127.0.0.1 localhost\n10.0.0.5 " + name + "\n10.0.0.5 " + alias + "\n10.0.0.9 lb\n"
	}, map[string]serverCase{
		"an alias": {set("server = " + alias),
			fault(finding.PuppetServerName, alias+":8140", person, "server = "+name)},
		"the short name": {set("server = web1"),
			fault(finding.PuppetServerName, "web1:8140", person, "server = "+name)},
		"the CA": {set("ca_server = localhost"),
			warning(finding.PuppetServerName, "localhost:8140", person, "ca_server = "+name)},
		"one of a list": {set("server_list = lb," + alias),
			warning(finding.PuppetServerName, alias+":8140", person, "server_list = lb,"+name)},
		"a load balancer":         {set("server = lb"), nil},
		"a name for DNS":          {set("server = puppet.example.test"), nil},
		"a proxy on another port": {set("server_list = " + alias + ":443"), nil},
		"TLS ends at a proxy": {func(s *site) {
			s.set("server = " + alias)
			s.disk[webserver] = "webserver: {port: 18140}"
		}, nil},
		"dns_alt_names": {set("dns_alt_names = DNS:" + name + ", lb"),
			warning(finding.PuppetServerName, certPath, person, "lists lb, which")},
		"dns_alt_names that came too late": {set("dns_alt_names = " + alias + "\nserver = " + alias),
			fault(finding.PuppetServerName, alias+":8140", person,
				"--server --dns-alt-names "+shell.Local().Quote(name+","+alias))},
		"dns_alt_names that it has": {func(s *site) {
			s.set("dns_alt_names = lb,DNS:" + alias + "\nserver = " + alias)
			s.put(s.ca.Issue(name, name, "lb", alias), certPath, keyPath)
		}, nil},
	})
}

func TestTheFilesThatACARequires(t *testing.T) {
	const infra = caDir + "/infra_inventory.txt"
	runServerCases(t, unchanged, map[string]serverCase{
		"no inventory": {func(s *site) { s.remove(inventoryPath) },
			fault(finding.PuppetCAIncomplete, inventoryPath, person, "-o puppet -g puppet /dev/null "+inventoryPath)},
		"no inventory of compilers": {func(s *site) {
			s.disk[caConfPath] = "certificate-authority.enable-infra-crl: true"
			s.disk[caDir+"/infra_crl.pem"] = s.disk[caCRLs]
		}, fault(finding.PuppetCAIncomplete, infra, person, "/dev/null "+infra)},
		"what it does without": {func(s *site) { s.remove(rootKeyPath, signedPath) }, nil},
		"disabled": {func(s *site) {
			s.disk[servicesPath] = caDisabled
			s.remove(inventoryPath, caDir+"/ca_key.pem", caDir+"/serial")
		}, nil},
		"disabled only in a comment": {func(s *site) {
			s.disk[servicesPath] = "#" + caDisabled
			s.remove(inventoryPath)
		}, fault(finding.PuppetCAIncomplete, inventoryPath, person, "does not start")},
	})
}

func TestEyamlPairs(t *testing.T) {
	const private, public, restore = "/keys/prod/private.pem", "/keys/prod/public.pem", "restore the key pair"
	hiera := func(dir string) string {
		return "version: 5\nhierarchy:\n- lookup_key: eyaml_lookup_key\n  options:\n" +
			"    pkcs7_private_key: " + dir + "/private.pem\n    pkcs7_public_key: " + dir + "/public.pem\n"
	}
	runServerCases(t, func(s *site) {
		s.disk[hieraPath] = hiera("/keys/prod")
		s.put(s.expired("eyaml"), public, private)
	}, map[string]serverCase{
		"dates do not count": {unchanged, nil},
		"both in each file": {func(s *site) {
			s.disk[private], s.disk[public] = s.disk[public]+s.disk[private], s.disk[private]+s.disk[public]
		}, nil},
		"another key": {func(s *site) { s.disk[private] = s.own.KeyPEM() },
			fault(finding.PuppetKeyMismatch, private, person, restore)},
		"empty": {func(s *site) { s.disk[private] = "" },
			fault(finding.PuppetKeyUnreadable, private, person, restore)},
		"missing": {func(s *site) { s.remove(private) }, fault(finding.PuppetKeyMissing, private, person, restore)},
		"a key for a certificate": {func(s *site) { s.disk[public] = s.disk[private] },
			fault(finding.PuppetCertMissing, public, person, "not a certificate")},
		"an environment's, by variable": {func(s *site) {
			s.remove(hieraPath)
			s.disk["/etc/puppetlabs/code/environments/dev/hiera.yaml"] = hiera("/keys/%{environment}")
			s.put(s.ca.Issue("eyaml"), "/keys/dev/public.pem", "/keys/dev/private.pem")
			s.disk[private] = s.own.KeyPEM()
		}, fault(finding.PuppetKeyMismatch, private, person, public)},
		"an agent needs none": {func(s *site) { s.remove(caConfPath, private, public) }, nil},
	})
}

func TestPuppetDBsCopies(t *testing.T) {
	const jetty, setUp = dbDir + "/conf.d/jetty.ini", "puppetdb ssl-setup -f"
	settings := func(key, cert, ca string) string {
		return "[jetty]\r\n# ssl-key = <path>\r\nssl-port = 8081\r\nssl-key = " + key + "\r\nssl-cert=" + cert +
			"\r\nssl-ca-cert = " + ca + "\r\n"
	}
	runServerCases(t, func(s *site) {
		maps.Copy(s.disk, files{jetty: settings(dbKey, dbCert, dbCA), dbCA: s.ca.Bundle()})
		s.put(s.own, dbCert, dbKey)
	}, map[string]serverCase{
		"sound":             {unchanged, nil},
		"a name of its own": {func(s *site) { s.put(s.ca.Issue("db"), dbCert, dbKey) }, nil},
		"renewed since":     {func(s *site) { s.disk[dbCert] = s.ca.Redated(s.own, puppettest.Valid).PEM() }, nil},
		"the host's files":  {func(s *site) { s.disk[jetty] = settings(keyPath, certPath, caBundle) }, nil},
		"plain HTTP":        {func(s *site) { s.disk[jetty], s.disk[dbKey] = "[jetty]\nport = 8080\n", "" }, nil},
		"expired": {func(s *site) { s.put(s.expired(name), dbCert, dbKey) },
			fault(finding.PuppetCertExpired, dbCert, person, setUp)},
		"another key, and no settings": {func(s *site) {
			s.remove(jetty)
			s.disk[dbKey] = s.ca.Issue(name).KeyPEM()
		}, fault(finding.PuppetKeyMismatch, dbCert, person, setUp)},
		"an earlier certificate": {func(s *site) { s.put(s.ca.Issue(name), dbCert, dbKey) },
			warning(finding.PuppetCertStale, dbCert, person, setUp)},
		"an earlier CA": {func(s *site) { s.disk[dbCA] = puppettest.NewCA(s.t).Bundle() },
			fault(finding.PuppetCertStale, dbCA, person, setUp)},
		"the CA before its renewal": {func(s *site) {
			s.disk[dbCA] = s.ca.Redated(s.ca.Signing, puppettest.Expired).PEM() + s.ca.Root.PEM()
		}, fault(finding.PuppetCertExpired, dbCA, person, setUp)},
		"a keystore": {func(s *site) { s.disk[jetty] = "[jetty]\nssl-port = 8081\nkeystore = /k.jks\n" },
			warning(finding.Incomplete, "/k.jks", "", "Java keystore")},
	})
}

func TestDebiansPuppetDB(t *testing.T) {
	s := newSite(t)
	const ssl, absent = "/var/lib/puppet/ssl", "/etc/puppet/puppetserver/ca/ca_crt.pem"
	const cert, key = ssl + "/certs/" + name + ".pem", ssl + "/private_keys/" + name + ".pem"
	s.q.Asked = inquiry.Files
	s.disk = files{
		"/etc/puppet/puppet.conf": "certname = " + name + "\n", "/usr/lib/ruby/vendor_ruby/puppet.rb": "",
		ssl + "/certs/ca.pem": s.disk[bundlePath], ssl + "/crl.pem": s.disk[crlPath],
		// Debian's ssl-setup names the CA's own bundle, also on a machine that is not the CA.
		"/etc/puppetdb/conf.d/jetty.ini": "[jetty]\nssl-port = 8081\nssl-key = " + key + "\nssl-cert = " + cert +
			"\nssl-ca-cert = " + absent + "\n",
	}
	s.put(s.own, cert, key)
	s.start().finds(fault(finding.PuppetCertMissing, absent, person, "PuppetDB's ssl-key, ssl-cert")...)
}
