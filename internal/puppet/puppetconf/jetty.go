package puppetconf

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/puppet/hocon"
)

// Jetty is the TLS settings of the web server inside Puppet Server or PuppetDB. What is not set is empty.
type Jetty struct {
	// File is where the settings stand. It is empty if there are none.
	File string
	// Key, Cert, Chain, CA and CRL are ssl-key, ssl-cert, ssl-cert-chain, ssl-ca-cert and ssl-crl-path.
	Key, Cert, Chain, CA, CRL string
	// Keystore is a Java file, which counts only where the PEM files are not set.
	Keystore string
	// TLSPort is empty if the settings open no port for TLS, and IsPlainOnly means that they open one without.
	TLSPort     string
	TLSHost     string
	IsPlainOnly bool
}

// NamesFiles reports whether any PEM file is set. Puppet Server then takes none from puppet.conf.
func (j Jetty) NamesFiles() bool { return j.Key+j.Cert+j.CA+j.CRL != "" }

// OwnRoute is where the server listens for TLS, as seen from its own machine.
func (j Jetty) OwnRoute() Route {
	host := cmp.Or(j.TLSHost, "localhost")
	if address, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil && address.IsUnspecified() {
		host = "127.0.0.1"
	}
	return Route{Host: host, Port: j.TLSPort, Setting: "ssl-host"}
}

// Unset returns the settings that Jetty requires together, and that are not there.
func (j Jetty) Unset() (names []string) {
	for _, s := range [][2]string{{"ssl-key", j.Key}, {"ssl-cert", j.Cert}, {"ssl-ca-cert", j.CA}} {
		if s[1] == "" {
			names = append(names, s[0])
		}
	}
	return names
}

func jettyOf(m *machine.Machine, section hocon.Value) (j Jetty, err error) {
	get := func(name string) string {
		value := section.Get(name)
		if value.Kind == hocon.FromEnvironment {
			err = cmp.Or(err, fmt.Errorf("%s: %s depends on a variable of the service's environment",
				value.Origin, name))
		}
		j.File = cmp.Or(j.File, value.Origin.File)
		return value.Text
	}
	file := func(name string) string {
		value := get(name)
		if value != "" && !m.IsAbs(value) {
			err = cmp.Or(err,
				fmt.Errorf("%s: the path in %s is relative, so it depends on the service's working directory",
					section.Get(name).Origin, name))
		}
		return value
	}
	j.Key, j.Cert, j.Chain = file("ssl-key"), file("ssl-cert"), file("ssl-cert-chain")
	j.CA, j.CRL, j.Keystore = file("ssl-ca-cert"), file("ssl-crl-path"), get("keystore")
	if j.TLSHost, j.TLSPort = get("ssl-host"), get("ssl-port"); j.TLSPort == "" && j.TLSHost != "" {
		j.TLSPort = "8081" // Jetty's default, in Puppet Server too
	}
	j.IsPlainOnly = j.TLSPort == "" && get("port")+get("host") != ""
	return j, err
}

// Jetty returns the settings of the web server that agents talk to.
func (s ServerSettings) Jetty(m *machine.Machine) (Jetty, error) {
	section := s.merged.Get(WebserverSection)
	if one := section.Get("puppet-server"); one.Kind == hocon.Object { // Puppet Enterprise runs several
		section = one
	}
	j, err := jettyOf(m, section)
	return j, cmp.Or(err, s.unread)
}

// PuppetDB is an installation of PuppetDB.
type PuppetDB struct {
	Jetty
	// Copies are the files that `puppetdb ssl-setup` makes. Debian's command of that name makes none.
	Copies Jetty
	// Allowlist, unless empty, is the file with the only certnames that it answers.
	Allowlist string
}

const allInOnePuppetDB = "/etc/puppetlabs/puppetdb"

// FindPuppetDB returns the machine's PuppetDB. It has no files if there is none, or if it serves only plain HTTP.
func (i Install) FindPuppetDB(m *machine.Machine) (db PuppetDB, err error) {
	dir := i.puppetDBDir()
	if m.IsWindows() {
		return db, nil
	} else if !m.MayExist(dir) {
		dir = allInOnePuppetDB
	}
	files, err := settingsFiles(m, i.PuppetDBDaemon(), dir+"/conf.d")
	if err != nil {
		return db, err
	}
	section, err := readSection(m, files, "jetty")
	if err != nil {
		return db, err
	}
	if db.Jetty, err = jettyOf(m, section); err != nil {
		return db, err
	}
	if db.Allowlist, err = allowlistOf(m, files); err != nil {
		return db, err
	}
	copies := Jetty{Key: dir + "/ssl/private.pem", Cert: dir + "/ssl/public.pem", CA: dir + "/ssl/ca.pem"}
	if dir == allInOnePuppetDB {
		db.Copies = copies
	}
	switch {
	case db.IsPlainOnly:
		db.Jetty = Jetty{}
	case db.File == "" && (m.MayExist(copies.Key) || m.MayExist(copies.Cert)):
		db.Jetty = copies
	}
	return db, nil
}

func allowlistOf(m *machine.Machine, files []string) (string, error) {
	section, err := readSection(m, files, "puppetdb")
	setting := section.Get("certificate-allowlist")
	if setting.Kind == hocon.Absent {
		setting = section.Get("certificate-whitelist") // its earlier name
	}
	if setting.Kind != hocon.Absent && !m.IsAbs(setting.Text) {
		return "", fmt.Errorf("%s: the certificate allowlist is not given by an absolute path", setting.Origin)
	}
	return setting.Text, err
}

// readSection merges one section from the INI and HOCON files among those given.
func readSection(m *machine.Machine, files []string, title string) (hocon.Value, error) {
	section := hocon.Value{Kind: hocon.Object, Fields: map[string]hocon.Value{}}
	for _, file := range files {
		var err error
		switch path.Ext(file) {
		case ".ini":
			err = addINI(m, file, title, section)
		case ".conf", ".json":
			var settings hocon.Value
			settings, err = readServerFile(m, file)
			for name, value := range settings.Get(title).Fields {
				section.Fields[name] = value
			}
		}
		if err != nil {
			return section, err
		}
	}
	return section, nil
}

func addINI(m *machine.Machine, file, title string, section hocon.Value) error {
	lines, err := m.ServiceLines(file)
	isInSection := false
	for i, line := range lines {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			isInSection = strings.Trim(line, "[] \t") == title
		} else if at := strings.IndexAny(line, "=:"); isInSection && at > 0 { // a comment's name starts with its mark
			section.Fields[strings.TrimSpace(line[:at])] = hocon.Value{
				Kind: hocon.Scalar, Text: strings.TrimSpace(line[at+1:]),
				Origin: hocon.Position{File: file, Line: i + 1},
			}
		}
	}
	return err
}
