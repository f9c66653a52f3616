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
	"time"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/hosts"
)

// saltSide is the master or the minion of a random outage.
type saltSide struct {
	*hosts.Host
	role, unit string
	// settings are Salt's own, with their defaults, and paths are the files of a daemon that works.
	settings map[string]any
	paths    []string
	isDirty  bool
}

const saltDirs = "/etc/salt /var/cache/salt /var/log/salt /run/salt /etc/systemd/system"

func newSaltSide(t *testing.T, h *hosts.Host, role string) *saltSide {
	s := &saltSide{Host: h, role: role, unit: "salt-" + role}
	defaults := h.Run(`/opt/saltstack/salt/bin/python3.10 -c 'import json, salt.config as c; print(json.dumps(` +
		`{k: v for k, v in c.DEFAULT_` + strings.ToUpper(role) + `_OPTS.items() ` +
		`if isinstance(v, (str, int, float))}))'`)
	machinetest.Must(t, json.Unmarshal([]byte(defaults.Exits(0).Stdout), &s.settings))
	// No grain may look for a cloud's metadata or for names.
	maps.DeleteFunc(s.settings, func(name string, _ any) bool { return strings.HasSuffix(name, "_grains") })
	// Without base.conf the minion would look for the default name.
	s.paths = strings.Fields(h.Run("find /etc/salt/pki /etc/salt/minion_id /var/log/salt /run/salt " +
		"-type f -o -type d; find /var/cache/salt -maxdepth 2; find /var/cache/salt -path '*/sessions/*'; true").Stdout)
	slices.Sort(s.paths)
	h.Run("mkdir /host/saved; rsync -aAX --relative " + saltDirs + " /host/saved/").Exits(0)
	return s
}

// nearIdentity picks out the settings that are likeliest to matter, unless they are those of another feature.
var (
	nearIdentity = regexp.MustCompile(
		`master|sign|key|pki|auth|port|transport|source|ssl|ipv6|user|hash|` +
			`algorithm|session|sock|cachedir|pidfile|^id$`)
	otherFeature = regexp.MustCompile(`^(git|ssh|winrepo|proxy|syndic|hgfs|svnfs|http|spm|pillar)`)
)

func (s *saltSide) changeSetting(d dice) string {
	names := slices.Sorted(maps.Keys(s.settings))
	if !d.oneIn(4) {
		names = slices.DeleteFunc(names, func(name string) bool {
			return !nearIdentity.MatchString(name) || otherFeature.MatchString(name)
		})
	}
	name, value := d.pick(names...), ""
	switch usual := s.settings[name].(type) {
	case bool:
		value = fmt.Sprint(!usual)
	case float64:
		value = d.pick("0", "1", fmt.Sprint(int(usual)+10))
	case string:
		value = d.pick("other", "/srv/other", "127.0.0.99", "tcp", "md5", "salt", "failover", "OAEP-SHA224")
		if value == "salt" && name != "user" {
			value = "nobody"
		}
	}
	return fmt.Sprintf("echo '%s: %s' >>/etc/salt/%s.d/test.conf", name, value, s.role)
}

func (s *saltSide) change(d dice) string {
	switch n := d.IntN(10); {
	case n < 4:
		return s.changeSetting(d)
	case n < 7:
		return d.damageFile(s.paths, "salt")
	case n < 8:
		return d.changeUnit(s.unit, "User=salt", "InaccessiblePaths=/etc/salt/pki", "ReadOnlyPaths=/var/cache/salt")
	case n < 9:
		return "systemctl kill --kill-whom=" + d.pick("main", "all") + " --signal=" + d.pick("KILL", "TERM", "STOP") +
			" " + s.unit
	case s.role == "master":
		return "salt-key --yes " + d.pick("--delete web1", "--include-accepted --reject web1")
	}
	return "cd /etc/salt/pki/minion; openssl genrsa -traditional -out minion.pem 2048; " +
		"openssl rsa -in minion.pem -pubout -out minion.pub"
}

// halt ends the daemon at once, since a frozen one ignores a polite request.
func (s *saltSide) halt() {
	s.Run("systemctl kill --signal=KILL " + s.unit + " || true; systemctl stop " + s.unit + "; systemctl reset-failed")
}

func (s *saltSide) restore() {
	s.halt()
	for dir := range strings.FieldsSeq(saltDirs) {
		s.Run("rm -rf " + dir + "; cp -a /host/saved" + dir + " " + dir).Exits(0)
	}
	s.Run("rm -rf /srv/other /other /run/salt*.pid; systemctl daemon-reload").Exits(0)
	s.isDirty = false
}

func TestSaltIsTheOracleOfRandomOutages(t *testing.T) {
	t.Parallel()
	hub := hosts.NewNetwork(t).SaltMaster("hub", hosts.NewestSalt)
	web1 := hub.AcceptedSaltMinion("web1", hosts.NewestSalt)
	hub.Pings("web1")
	master, minion := newSaltSide(t, hub, "master"), newSaltSide(t, web1, "minion")
	answers := func() bool {
		for deadline := time.Now().Add(25 * time.Second); ; time.Sleep(time.Second) {
			if strings.Contains(hub.Run("timeout 20 salt -t 3 --out txt web1 test.ping").Stdout, "web1: True") {
				return true
			}
			isGone := func(s *saltSide) bool { return s.Run("pgrep -f '[/]"+s.unit+"'").Code != 0 }
			if time.Now().After(deadline) || isGone(master) || isGone(minion) {
				return false
			}
		}
	}
	down := 0
	eachRound(t, func(d dice, round int) {
		if master.isDirty {
			master.restore()
			hub.Start("salt-master")
			hub.WaitForSaltMaster()
		}
		if minion.isDirty {
			minion.restore()
			hub.Run("rm -f /etc/salt/pki/master/minions_denied/* /etc/salt/pki/master/minions_pre/*").Exits(0)
			web1.Start("salt-minion")
			web1.WaitForSaltMinion()
		}
		minion.isDirty = true
		story := []string{fmt.Sprint("round ", round)}
		sides := several(d, 3, func() *saltSide { return []*saltSide{master, minion, minion}[d.IntN(3)] })
		for _, s := range sides {
			script := s.change(d)
			s.Run(script) // An earlier change may have taken away what this one needs.
			s.isDirty, story = true, append(story, s.Name+"# "+script)
		}
		if d.oneIn(3) {
			sides = append(sides, minion)
		}
		d.Shuffle(len(sides), func(i, j int) { sides[i], sides[j] = sides[j], sides[i] })
		for _, s := range slices.Compact(sides) {
			if !d.oneIn(4) {
				s.halt()
				s.Run("timeout 30 systemctl start " + s.unit)
				story = append(story, s.Name+" restarts")
			}
		}
		if !askOracle(t, strings.Join(story, "\n\t"), answers, web1, hub) {
			down++
		}
	})
	t.Logf("%d rounds ended in an outage", down)
}
