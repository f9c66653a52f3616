package hosts

import (
	"strings"
	"sync"
	"testing"
)

// sharedServer is a server that is slow to start, so tests take turns with it. It lasts as long as the test process.
type sharedServer struct {
	service string
	// dirs are put back as they were before each turn.
	dirs []string
	// install makes the host, and waitUntilReady follows each start of the service.
	install        func(*Network) *Host
	waitUntilReady func(*Host)
	// forget, unless empty, is a script that ends what is left of the last turn in a server that has kept running.
	forget string

	turn sync.Mutex
	host *Host
	// pid is the process that read the saved files. Any other may have read what a test put there.
	pid string
}

// borrow waits for the test's turn, which lasts until the test ends, and returns the server in its first state.
func (s *sharedServer) borrow(t testing.TB) *Host {
	t.Helper()
	s.turn.Lock()
	t.Cleanup(s.turn.Unlock)
	if s.host == nil {
		host := s.install(newNetwork(t))
		t.Cleanup(host.showLogsIfFailed)
		s.start(host)
		host.Run("rsync -aAX --relative " + strings.Join(s.dirs, " ") + " /host/saved/").Exits(0)
		s.host = host
		return host
	}
	s.host.Network.t = t
	t.Cleanup(s.host.showLogsIfFailed)
	// rsync leaves alone what has not changed, so the running server's watches on its directories last.
	for _, dir := range s.dirs {
		s.host.Run("rsync -aAX --checksum --delete /host/saved" + dir + "/ " + dir).Exits(0)
	}
	if s.runningPID(s.host) != s.pid {
		s.start(s.host)
	} else if s.forget != "" {
		s.host.Run(s.forget).Exits(0)
	}
	return s.host
}

func (s *sharedServer) start(host *Host) {
	host.Network.t.Helper()
	host.Run("systemctl reset-failed; systemctl restart " + s.service).Exits(0)
	s.waitUntilReady(host)
	s.pid = s.runningPID(host)
}

func (s *sharedServer) runningPID(host *Host) string {
	return host.Run("systemctl show --value -p MainPID " + s.service).Exits(0).Stdout
}

// pool is several servers of one kind, each on a network of its own. It lends the one that came back last.
type pool struct {
	turns chan struct{}
	lock  sync.Mutex
	free  []*sharedServer
}

func newPool(size int, newServer func() *sharedServer) *pool {
	p := &pool{turns: make(chan struct{}, size)}
	for range size {
		p.free = append(p.free, newServer())
	}
	return p
}

func (p *pool) borrow(t testing.TB) *Host {
	t.Helper()
	p.turns <- struct{}{}
	p.lock.Lock()
	last := len(p.free) - 1
	server := p.free[last]
	p.free = p.free[:last]
	p.lock.Unlock()
	t.Cleanup(func() {
		p.lock.Lock()
		defer p.lock.Unlock()
		p.free = append(p.free, server)
		<-p.turns
	})
	return server.borrow(t)
}
