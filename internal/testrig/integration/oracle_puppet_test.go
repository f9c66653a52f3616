//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

// puppetSide is the server or the agent of a random outage.
type puppetSide struct {
	*hosts.Host
	unit, section string
	// types are those of Puppet's own settings, and paths are the files of a host that works.
	types   map[string]string
	paths   []string
	isDirty bool
}

const puppetDirs = "/etc/puppet /var/lib/puppet /var/cache/puppet /etc/default /etc/systemd/system /srv"

func newPuppetSide(t *testing.T, h *hosts.Host, unit, section string) *puppetSide {
	s := &puppetSide{Host: h, unit: unit, section: section}
	types := h.Run(`ruby -rpuppet -rjson -e 'puts Puppet.settings.to_h { |name, s| [name, s.class.name] }.to_json'`)
	machinetest.Must(t, json.Unmarshal([]byte(types.Exits(0).Stdout), &s.types))
	// Without its puppet.conf the agent would look for the default name.
	maps.DeleteFunc(s.types, func(name, _ string) bool {
		return slices.Contains([]string{"confdir", "config", "config_file_name"}, name)
	})
	s.paths = strings.Fields(h.Run("find " + sslDir + " " + caDir + " " + serverConfDir + "[acw]* " +
		"/var/cache/puppet/state /var/cache/puppet/client_data -not -type l; true").Stdout)
	slices.Sort(s.paths)
	h.Run("mkdir -p /host/sound; rsync -aAX --delete --relative " + puppetDirs + " /host/sound/").Exits(0)
	return s
}

// nearCertificates picks out the settings that are likeliest to matter.
var nearCertificates = regexp.MustCompile(
	`server|cert|^ca|crl|ssl|key|port|proxy|node_name|^host|cipher|source|^environment$|^user$|srv|timeout|lock`)

// randomSetting returns one of Puppet's settings, with a value that as a rule is of its type.
func (s *puppetSide) randomSetting(d dice) (name, value string) {
	names := slices.Sorted(maps.Keys(s.types))
	if !d.oneIn(4) {
		names = slices.DeleteFunc(names, func(name string) bool { return !nearCertificates.MatchString(name) })
	}
	name = d.pick(names...)
	switch kind := strings.TrimSuffix(strings.TrimPrefix(s.types[name], "Puppet::Settings::"), "Setting"); {
	case kind == "File" || kind == "Directory" || kind == "Path":
		return name, d.pick("/srv/other", "/srv/no/where", "$certdir/ca.pem")
	case d.oneIn(6):
		return name, "other"
	case kind == "Boolean":
		return name, d.pick("true", "false")
	case kind == "Duration" || kind == "TTL":
		return name, d.pick("1", "30m", "1y")
	case kind == "Port" || kind == "Integer" || kind == "Alias":
		return name, d.pick("1", "8140", "8141")
	}
	return name, d.pick("other", "ca", "ca.example.test", "127.0.0.99", "leaf", "false", "hostname")
}

func (s *puppetSide) change(d dice) string {
	name, value := s.randomSetting(d)
	switch n := d.IntN(10); {
	case n < 5:
		return fmt.Sprintf(`printf '[%s]\n%s = %s\n' >>%s`, s.section, name, value, puppetConf)
	case n < 8:
		return d.damageFile(s.paths, "puppet")
	case n < 9:
		script := d.changeUnit(s.unit, "InaccessiblePaths="+sslDir, "ReadOnlyPaths=/var/cache/puppet")
		if s.unit == "puppet" && strings.Contains(script, "User=") { // It then has another puppet.conf.
			script += `; printf 'ExecStart=\nExecStart=puppet agent --no-daemonize --server ca.example.test\n' ` +
				">>$d/random.conf; systemctl daemon-reload"
		}
		return script
	case s.unit == "puppet":
		return fmt.Sprintf(`echo 'PUPPET_EXTRA_OPTS=--%s=%s' >%s`, name, value, agentDefaults)
	}
	return d.pick(
		"puppetserver ca "+d.pick("revoke", "clean")+" --certname web1.example.test; sleep 3",
		`sed -i '0,/allow: "$1"/s//allow: `+d.pick(`"*.example.test"`, "other", `"*"`)+"/' "+authConf,
		"sed -i '"+d.pick("s/want/need/", "s/want/none/", "s/8140/8141/")+"' "+serverConfDir+"webserver.conf",
		"systemctl kill --signal="+d.pick("TERM", "STOP")+" puppetserver")
}

// halt ends the daemon at once, since a frozen one ignores a polite request.
func (s *puppetSide) halt() {
	s.Run("systemctl kill --signal=KILL " + s.unit + " || true; systemctl stop " + s.unit + "; systemctl reset-failed")
}

func (s *puppetSide) restore() {
	for dir := range strings.FieldsSeq(puppetDirs) {
		s.Run("rsync -aAX --checksum --delete --force /host/sound" + dir + "/ " + dir).Exits(0)
	}
	s.Run("rm -rf /root/other /other /nonexistent; systemctl daemon-reload").Exits(0)
	s.isDirty = false
}

// daemonGetsCatalog restarts the agent's daemon, and follows its first run.
func daemonGetsCatalog(agent *puppetSide) bool {
	agent.halt()
	agent.Run(`systemctl start puppet || exit 0
		for _ in $(seq 80); do
			sleep 0.5
			said=$(journalctl -o cat _SYSTEMD_INVOCATION_ID=$(systemctl show --value -p InvocationID puppet))
			case $said in *'Applied catalog'* | *'skipping run'* | *'Failed to apply'*) break ;; esac
			systemctl is-active --quiet puppet || break
		done
		while pgrep -f '^puppet agent: [a]pplying'; do sleep 0.2; done`)
	said := agent.Log("puppet")
	return strings.Contains(said, "Applied catalog") && !fellBack.MatchString(said) &&
		agent.Run("systemctl is-active puppet").Code == 0
}

var fellBack = regexp.MustCompile(`Could not retrieve|Could not select`)

func TestPuppetIsTheOracleOfRandomOutages(t *testing.T) {
	t.Parallel()
	ca := hosts.PuppetServer(t)
	web1 := workingAgent(ca, "web1")
	server, agent := newPuppetSide(t, ca, "puppetserver", "server"), newPuppetSide(t, web1, "puppet", "agent")
	// The rig puts back only the settings and the keys.
	t.Cleanup(server.restore)
	down := 0
	eachRound(t, func(d dice, round int) {
		if server.isDirty {
			server.restore()
			if ca.Run("nodetrust doctor --offline --only service").Code != 0 ||
				ca.Run("timeout 90 "+reloadServer).Code != 0 || ca.Run("test ! -e /host/restarted").Code != 0 {
				server.halt()
				ca.Run("rm -f /host/restarted; systemctl start puppetserver").Exits(0)
			}
		}
		agent.halt()
		agent.restore()
		story, hasDaemon := []string{fmt.Sprint("round ", round)}, d.oneIn(3)
		for _, s := range several(d, 2, func() *puppetSide { return []*puppetSide{server, agent}[min(d.IntN(6), 1)] }) {
			script := s.change(d)
			s.Run(script) // An earlier change may have taken away what this one needs.
			s.isDirty, story = true, append(story, s.Name+"# "+script)
			hasDaemon = hasDaemon || s == agent && strings.Contains(script, "daemon-reload") ||
				strings.Contains(script, agentDefaults)
		}
		if server.isDirty {
			script := d.pick("true", "timeout 60 "+reloadServer,
				"touch /host/restarted; systemctl kill --signal=CONT puppetserver; "+
					"timeout 140 systemctl restart puppetserver")
			ca.Run(script)
			story = append(story, "ca# "+script)
		}
		works := func() bool {
			run := web1.Run("timeout -s KILL 40 puppet agent --test")
			return run.Code%2 == 0 && run.Code < 8 && strings.Contains(run.Stdout, "Applied catalog")
		}
		if hasDaemon {
			web1.Run("systemctl enable puppet")
			works, story = func() bool { return daemonGetsCatalog(agent) }, append(story, "the daemon starts")
		}
		if !askOracle(t, strings.Join(story, "\n\t"), works, web1, ca) {
			down++
		}
	})
	t.Logf("%d rounds ended in an outage", down)
}
