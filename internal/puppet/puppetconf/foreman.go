package puppetconf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/internal/text/yamldoc"
)

const foremanProxySettings = "/etc/foreman-proxy/settings.yml"

// foremanModules are those of the proxy's modules that sign in to Puppet Server, each with the provider that does so.
var foremanModules = [][2]string{{"puppet", "puppet_proxy_puppet_api"}, {"puppetca", "puppetca_http_api"}}

func (Install) foremanProxyReader(m *machine.Machine) KeyReader {
	r := foremanReader{m: m, KeyReader: KeyReader{Name: "Foreman's proxy", Service: "foreman-proxy"}}
	if m.IsWindows() || !m.MayExist(foremanProxySettings) {
		return r.KeyReader
	}
	unit, err := m.Unit(r.Service)
	if r.Err = err; !unit.Enabled {
		return r.KeyReader
	}
	r.User, r.Groups = cmp.Or(unit.Setting("User").Value, "root"), strings.Fields(unit.Setting("Group").Value)
	for _, groups := range unit.Settings("SupplementaryGroups") {
		r.Groups = append(r.Groups, strings.Fields(groups.Value)...)
	}

	main := r.read(foremanProxySettings)
	r.add(main, main.get("ssl_private_key"), main.get("ssl_certificate"), main.get("ssl_ca_file"))
	if strings.HasPrefix(main.get("foreman_url"), "https:") {
		r.add(main, cmp.Or(main.get("foreman_ssl_key"), main.get("ssl_private_key")),
			cmp.Or(main.get("foreman_ssl_cert"), main.get("ssl_certificate")), main.get("foreman_ssl_ca"))
	}
	dir := cmp.Or(main.get("settings_directory"), m.Join(m.Dir(foremanProxySettings), "settings.d"))
	for _, names := range foremanModules {
		if module := r.read(m.Join(dir, names[0]+".yml")); module.enables(names[1]) {
			s := r.read(m.Join(dir, names[1]+".yml"))
			r.add(s, s.get("puppet_ssl_key"), s.get("puppet_ssl_cert"), s.get("puppet_ssl_ca"))
		}
	}
	return r.KeyReader
}

type foremanReader struct {
	KeyReader
	m *machine.Machine
}

// foremanSettings is one file of the proxy's settings. One that is absent has none.
type foremanSettings struct {
	path string
	top  *yaml.Node
}

// get reads a setting, whose name is written as a symbol of Ruby.
func (s foremanSettings) get(name string) string { return yamldoc.Text(yamldoc.Get(s.top, ":"+name)) }

func (s foremanSettings) enables(provider string) bool {
	isOn := slices.Contains([]string{"true", "yes", "on", "http", "https"}, strings.ToLower(s.get("enabled")))
	return isOn && cmp.Or(s.get("use_provider"), provider) == provider
}

func (r *foremanReader) read(path string) foremanSettings {
	settings := foremanSettings{path: path}
	data, err := r.m.ReadFile(path, limit.Settings)
	if err == nil {
		settings.top, err = yamldoc.Parse(path, data)
	}
	if !machine.IsAbsent(err) {
		r.Err = cmp.Or(r.Err, err)
	}
	return settings
}

func (r *foremanReader) add(from foremanSettings, key, cert, ca string) {
	switch {
	case key == "" || cert == "":
	case !r.m.IsAbs(key) || !r.m.IsAbs(cert) || ca != "" && !r.m.IsAbs(ca):
		r.Err = cmp.Or(r.Err,
			fmt.Errorf("%s has a relative path, which depends on the service's working directory", from.path))
	default:
		r.Uses = append(r.Uses, KeyUse{Key: key, Cert: cert, Others: []string{ca}, NamedBy: from.path})
	}
}
