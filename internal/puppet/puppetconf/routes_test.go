package puppetconf

import (
	"fmt"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func loadAgent(t *testing.T, conf string, environment map[string]string) *Config {
	t.Helper()
	m := machinetest.Linux(t, machinetest.Files{"etc/puppetlabs/puppet/puppet.conf": conf})
	m.Getenv = func(name string) string { return environment[name] }
	config, err := Load(m, Default(m), Agent, nil)
	machinetest.Must(t, err)
	return config
}

func TestRoutes(t *testing.T) {
	for _, tt := range []struct{ conf, catalogs, ca string }{
		{"server = a", "[{a 8140 server}]", "[{a 8140 server}]"},
		{"server = a\nmasterport = 1", "[{a 1 server}]", "[{a 1 server}]"},
		{"server = a\nca_port = 2\n[agent]\nserver = b\nserverport = 1", "[{b 1 server}]", "[{b 2 server}]"},
		{"server = a\nserver_list = b:1, c\nca_port = 2",
			"[{b 1 server_list} {c 8140 server_list}]", "[{b 1 server_list} {c 8140 server_list}]"},
		{"server_list = b\nca_server = c\nserverport = 1", "[{b 1 server_list}]", "[{c 1 ca_server}]"},
	} {
		config := loadAgent(t, tt.conf, nil)
		catalogs, ca := fmt.Sprint(config.Routes(Catalogs)), fmt.Sprint(config.Routes(CA))
		if catalogs != tt.catalogs || ca != tt.ca {
			t.Errorf("%q gives %s and %s", tt.conf, catalogs, ca)
		}
	}
}

func TestProxy(t *testing.T) {
	const conf, none = "server = ca.example.test\nhttp_proxy_host = p\n", "<nil>"
	for _, tt := range []struct {
		conf        string
		environment map[string]string
		want        string
	}{
		{"server = ca.example.test", map[string]string{"https_proxy": "http://q:1"}, none},
		{conf, nil, "http://p:3128"},
		{conf + "http_proxy_user = u\nhttp_proxy_password = w", nil, "http://u:w@p:3128"},
		{conf, map[string]string{"HTTP_PROXY": "http://q"}, "http://q:80"},
		{conf + "no_proxy = a, *.example.test", nil, none},
		{conf + "no_proxy = example.test:443", nil, "http://p:3128"},
		{conf, map[string]string{"no_proxy": "example.test:8140"}, none},
		{"server = 127.0.0.1\nhttp_proxy_host = p", nil, none},
	} {
		config := loadAgent(t, tt.conf, tt.environment)
		if got := fmt.Sprint(config.Proxy(config.Routes(Catalogs)[0])); got != tt.want {
			t.Errorf("%q with %v gives %s, want %s", tt.conf, tt.environment, got, tt.want)
		}
	}
}
