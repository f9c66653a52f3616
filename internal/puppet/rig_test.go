package puppet_test

import (
	"maps"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodetrust/nodetrust/internal/change/plan"
	"github.com/nodetrust/nodetrust/internal/doctor"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/repair"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/puppettest"
	"github.com/nodetrust/nodetrust/keys"
)

type files = machinetest.Files

const (
	name          = "web1.example.test"
	confPath      = "/etc/puppetlabs/puppet/puppet.conf"
	sslDir        = "/etc/puppetlabs/puppet/ssl"
	bundlePath    = sslDir + "/certs/ca.pem"
	crlPath       = sslDir + "/crl.pem"
	certPath      = sslDir + "/certs/" + name + ".pem"
	keyPath       = sslDir + "/private_keys/" + name + ".pem"
	requestPath   = sslDir + "/certificate_requests/" + name + ".pem"
	versionPath   = "/opt/puppetlabs/puppet/VERSION"
	caDir         = "/etc/puppetlabs/puppetserver/ca"
	caBundle      = caDir + "/ca_crt.pem"
	caCRLs        = caDir + "/ca_crl.pem"
	rootKeyPath   = caDir + "/root_key.pem"
	signedPath    = caDir + "/signed/" + name + ".pem"
	inventoryPath = caDir + "/inventory.txt"
	caConfPath    = "/etc/puppetlabs/puppetserver/conf.d/ca.conf"
)

const renewAgent = "nodetrust pki renew --certname " + name

var endsSoon = puppettest.Days{From: -1800, To: 9}

// site is a sound agent with its CA and server, for a test to break.
type site struct {
	t      *testing.T
	ca     *puppettest.CA
	own    puppettest.Pair
	server *puppettest.Server
	disk   files
	q      inquiry.Inquiry
	// m and address are set by start.
	m       *machine.Machine
	address string
}

func newSite(t *testing.T) *site {
	ca := puppettest.NewCA(t)
	s := &site{t: t, ca: ca, own: ca.Issue(name), server: puppettest.NewServer(ca)}
	s.q = inquiry.Inquiry{Asked: inquiry.Live, Timeout: time.Minute}
	s.server.Documents[puppettest.CertificatePath+name] = s.own.PEM()
	s.disk = files{
		"/etc/hostname": name, confPath: "server = 127.0.0.1\nserverport = PORT\ncertname = " + name + "\n",
		bundlePath: ca.Bundle(), crlPath: s.server.Documents[puppettest.CRLPath],
		certPath: s.own.PEM(), keyPath: s.own.KeyPEM(),
	}
	return s
}

// newCASite is a CA's own machine, of which only the files are read.
func newCASite(t *testing.T) *site {
	s := newSite(t)
	s.q.Asked = inquiry.Files
	maps.Copy(s.disk, files{
		caBundle: s.ca.Bundle(), caCRLs: s.disk[crlPath], caDir + "/serial": "1000", signedPath: s.own.PEM(),
		caDir + "/ca_key.pem": s.ca.Signing.KeyPEM(), rootKeyPath: s.ca.Root.KeyPEM(), caConfPath: "",
		inventoryPath: "",
	})
	return s
}

// start starts the server and writes the disk. In puppet.conf, PORT stands for the server's.
func (s *site) start() *site {
	port := s.server.Start(s.t)
	s.disk[confPath] = strings.ReplaceAll(s.disk[confPath], "PORT", port)
	s.m, s.address = machinetest.Linux(s.t, s.disk), "127.0.0.1:"+port
	if !strings.Contains(s.disk[confPath], "http_proxy_host") {
		// Puppet takes every host but 127.0.0.1 through this proxy, so not even its default server can be reached.
		trap := listen(s.t, func(net.Conn) { s.t.Error("a host other than 127.0.0.1 was asked") })
		s.m.Getenv = func(name string) string { return map[string]string{"http_proxy": "http://" + trap}[name] }
	}
	return s
}

// set puts a line in front of the others in puppet.conf, where it wins.
func (s *site) set(line string) { s.disk[confPath] = line + "\n" + s.disk[confPath] }

// holdCertificate gives the agent a certificate, which is also the one that its CA has.
func (s *site) holdCertificate(pem string) {
	s.disk[certPath], s.server.Documents[puppettest.CertificatePath+name] = pem, pem
}

// unenrol leaves the agent its key, and the CA nothing under its name.
func (s *site) unenrol() {
	delete(s.disk, certPath)
	delete(s.server.Documents, puppettest.CertificatePath+name)
}

func (s *site) pin(fingerprint string) keys.Pin {
	pin, err := keys.ParsePin(fingerprint)
	machinetest.Must(s.t, err)
	s.q.Fingerprints = append(s.q.Fingerprints, inquiry.Fingerprint{Pin: pin, Text: fingerprint})
	return pin
}

func (s *site) options() doctor.Options {
	return doctor.Options{
		Checks: doctor.Choose([]string{"pki.puppet"}, nil), ExpiresIn: 30 * 24 * time.Hour, Inquiry: s.q, List: true,
	}
}

func (s *site) doctor() (doctor.Diagnosis, finding.List) {
	s.t.Helper()
	diagnosis, findings, err := doctor.Examine(s.t.Context(), s.m, s.options())
	machinetest.Must(s.t, err)
	testrig.CheckRemedies(s.t, findings)
	return diagnosis, findings
}

func (s *site) repair() repair.Outcome {
	s.t.Helper()
	outcome, err := repair.Run(s.t.Context(), s.m, repair.Options{Options: s.options()})
	machinetest.Must(s.t, err)
	return outcome
}

// read returns Puppet's files as they are now, without backups.
func (s *site) read() files {
	now := files{}
	for path, content := range machinetest.Snapshot(s.t, machinetest.Root(s.m)) {
		if !strings.Contains(path, plan.BackupDir) && !strings.Contains(path, "lib/nodetrust") {
			now["/"+path] = content
		}
	}
	return now
}

// wantDisk requires the disk as it was written, but for the changes. An empty file among them is one that is gone.
func (s *site) wantDisk(changes files) {
	s.t.Helper()
	want := maps.Clone(s.disk)
	for path, content := range changes {
		if want[path] = content; content == "" {
			delete(want, path)
		}
	}
	if diff := cmp.Diff(want, s.read()); diff != "" {
		s.t.Errorf("the disk (-want +got):\n%s", diff)
	}
}

// want is one error or warning. In subject, SERVER stands for the server's address.
type want struct {
	id      finding.ID
	subject string
	needs   finding.Need
	// says is a part of the message, the fix or the caveat.
	says      string
	isWarning bool
}

// finds requires that doctor shows exactly these errors and warnings.
func (s *site) finds(wanted ...want) {
	s.t.Helper()
	_, findings := s.doctor()
	var got []want
	for _, f := range findings.Causes() {
		if f.Severity == finding.Info {
			continue
		}
		w := want{id: f.ID, isWarning: f.Severity == finding.Warning, says: f.Message + "\n" + f.Fix}
		w.subject = strings.Replace(f.Subject, s.address, "SERVER", 1)
		if f.Remedy != nil {
			w.needs, w.says = f.Remedy.Needs, w.says+"\n"+f.Remedy.Caveat
		}
		if i := len(got); i < len(wanted) && strings.Contains(w.says, wanted[i].says) {
			w.says = wanted[i].says
		}
		got = append(got, w)
	}
	if diff := cmp.Diff(wanted, got, cmp.AllowUnexported(want{})); diff != "" {
		s.t.Errorf("findings (-want +got):\n%s", diff)
	}
}

// The needs, for short.
const (
	nothing     = finding.NeedsNothing
	person      = finding.NeedsPerson
	decision    = finding.NeedsDecision
	fingerprint = finding.NeedsFingerprint
)

func fault(id finding.ID, subject string, needs finding.Need, says string) []want {
	return []want{{id: id, subject: subject, needs: needs, says: says}}
}

func warning(id finding.ID, subject string, needs finding.Need, says string) []want {
	return []want{{id: id, subject: subject, needs: needs, says: says, isWarning: true}}
}
