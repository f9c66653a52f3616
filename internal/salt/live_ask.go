package salt

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"

	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/saltversion"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
	"github.com/nodetrust/nodetrust/keys"
)

// answer is what one master said.
type answer struct {
	master saltconf.Endpoint
	// addresses are those of its name, as far as they were needed. The first is the one that answered.
	addresses []netip.Addr
	// err is what ended the talk on the request port before a verdict.
	err error
	// probe and signIn have no Verdict if they were not sent, or not answered.
	probe, signIn wire.Reply
	// session is that of an accepted sign-in. sessionErr is why there is none, or why a request under it failed.
	session    wire.Session
	sessionErr error
	// publisher is the publish port that was tried. Its Port is zero if none was.
	publisher  saltconf.Endpoint
	publishErr error
}

// holds reports whether the master has shown that it has the private half of key.
func (a answer) holds(key *keys.Key) bool { return a.probe.IsSignedBy(key) }

// isServed reports whether an encrypted request got a good answer.
func (a answer) isServed() bool { return a.signIn.Verdict == wire.Accepted && a.sessionErr == nil }

// errProtocolTooOld means that a master turns away the daemon's protocol version, and takes a later one.
var errProtocolTooOld = errors.New("the protocol is too old")

// signsIn reports whether the inquiry lets nodetrust sign in as the daemon. Unprompted, it sends only a key and an id
// that the daemon has sent, since a master files whatever it gets.
func (c client) signsIn(q inquiry.Inquiry) bool {
	hasSentThem := c.seen.HasTried && !c.seen.HasUnsentIdentity()
	return q.Asked == inquiry.SignIn && c.whyNotSignIn() == nil && (!q.IsUnprompted || hasSentThem)
}

// askAll asks each of the daemon's masters, all at once.
func (c client) askAll(ctx context.Context, q inquiry.Inquiry) []answer {
	answers := make([]answer, len(c.Masters))
	var asking parallel.Group
	for i, master := range c.Masters {
		asking.Go(func() { answers[i] = c.ask(ctx, q, master) })
	}
	asking.Wait()
	return answers
}

// ask gives one master the inquiry's time.
func (c client) ask(ctx context.Context, q inquiry.Inquiry, master saltconf.Endpoint) answer {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(q.Timeout, inquiry.DefaultTimeout))
	defer cancel()
	a := answer{master: master}
	a.err = c.talk(ctx, &a, c.signsIn(q))
	if c.seen.IsConnected() && !c.seen.IsConnectedTo(a.addresses) {
		others, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", master.Host) // The talk has reported a failure.
		for _, address := range others {
			a.addresses = append(a.addresses, address.Unmap())
		}
	}
	return a
}

func (c client) talk(ctx context.Context, a *answer, signsIn bool) error {
	channel, err := wire.Open(ctx, a.master.String(), c.route())
	if err != nil {
		return err
	}
	defer channel.Close()
	a.addresses = []netip.Addr{channel.Address()}
	err = channel.Ping(c.dialect.Protocol)
	if errors.Is(err, wire.ErrBadLoad) && c.dialect.Protocol == wire.Protocol2 && channel.Ping(wire.Protocol3) == nil {
		return errProtocolTooOld
	} else if err != nil {
		return err
	}
	if a.probe, err = channel.Probe(c.dialect); err != nil {
		return err
	}
	if signsIn {
		credentials := wire.Credentials{ID: c.ID, PublicKey: keys.SaltSentText(c.own.public.Data, c.version.Version)}
		if a.holds(c.cached.Key) {
			credentials.MasterKey = c.cached.Key
		}
		if a.signIn, err = channel.SignIn(c.dialect, credentials); err != nil {
			return err
		}
	}
	port := cmp.Or(c.PublishPort, a.signIn.PublishPort, c.connectedPort(), saltconf.DefaultPublishPort)
	a.publisher = saltconf.Endpoint{Host: a.master.Host, Port: port}
	reached := saltconf.Endpoint{Host: channel.Address().String(), Port: port}
	a.publishErr = wire.ReachPublisher(ctx, reached.String(), c.route())
	if a.signIn.Verdict == wire.Accepted {
		a.sessionErr = c.request(channel, a)
	}
	return nil
}

// connectedPort is the publish port that the running daemon was told, or zero.
func (c client) connectedPort() int {
	if len(c.seen.Publishers) != 1 || len(c.Masters) != 1 {
		return 0
	}
	return int(c.seen.Publishers[0].Port())
}

// request finishes the sign-in, and makes one request under its session.
func (c client) request(channel *wire.Channel, a *answer) (err error) {
	dialect := c.dialect
	a.session, err = a.signIn.OpenSession(dialect, c.ID, c.own.private.Key)
	if errors.Is(err, wire.ErrNoSession) && c.version.Source == saltversion.Assumed {
		dialect.Protocol = wire.Protocol2 // This machine's Salt may be as old as its master's.
		a.session, err = a.signIn.OpenSession(dialect, c.ID, c.own.private.Key)
	}
	if err != nil {
		return err
	}
	return channel.ListEnvironments(a.session)
}
