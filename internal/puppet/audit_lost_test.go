package puppet_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/finding"
)

func (s *site) removeDir(dir string) {
	maps.DeleteFunc(s.disk, func(path, _ string) bool { return strings.HasPrefix(path, dir+"/") })
}

func TestALostCAIsToldFromAServerThatIsNone(t *testing.T) {
	const services = "/etc/puppetlabs/puppetserver/services.d/ca.cfg"
	lost := fault(finding.PuppetCAIncomplete, caDir, finding.NeedsDecision, "Do not restart puppetserver")
	runServerCases(t, func(s *site) {
		s.disk[services] = "puppetlabs.services.ca.certificate-authority-service/certificate-authority-service\n"
		s.removeDir(caDir)
	}, map[string]serverCase{
		"gone":            {unchanged, lost},
		"an empty volume": {func(s *site) { s.disk[caDir+"/"] = "" }, lost},
		"a dangling link": {func(s *site) { s.disk[caDir] = "-> /srv/ca" }, lost},
		"a compiler": {func(s *site) {
			s.disk[services] = "#" + s.disk[services] +
				"puppetlabs.services.ca.certificate-authority-disabled-service/x"
		}, nil},
		"before its first start": {func(s *site) { s.removeDir(sslDir) }, nil},
	})
}

func TestALostSSLDirIsToldFromANewAgent(t *testing.T) {
	const catalogs = "/opt/puppetlabs/puppet/cache/client_data/catalog/"
	for catalog, wanted := range map[string][]want{
		name:    warning(finding.PuppetKeyMissing, sslDir, finding.NeedsDecision, "this agent has run"),
		"image": nil,
	} {
		s := newCASite(t)
		s.removeDir("/etc/puppetlabs/puppetserver")
		s.removeDir(sslDir)
		s.disk[catalogs+catalog+".json"] = `{"resources": []}`
		s.start().finds(wanted...)
	}
}
