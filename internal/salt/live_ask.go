package salt

import (
	"cmp"
	"context"
	"errors"

	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
	"github.com/nodetrust/nodetrust/internal/salt/saltconf"
	"github.com/nodetrust/nodetrust/internal/salt/wire"
	"github.com/nodetrust/nodetrust/keys"
)

// answer is what one master said.
type answer struct {
	master saltconf.Endpoint
	// err is what ended the talk on the request port early.
	err error
	// probe and signIn have no Verdict if they were not sent, or not answered.
	probe, signIn wire.Reply
	// publisher is the publish port that was tried. Its Port is zero if none was.
	publisher  saltconf.Endpoint
	publishErr error
}

// holds reports whether the master has shown that it has the private half of key.
func (a answer) holds(key *keys.Key) bool { return a.probe.IsSignedBy(key) }

// errProtocolTooOld means that a master turns away the daemon's protocol version, and takes a later one.
var errProtocolTooOld = errors.New("the protocol is too old")

// askAll asks each of the daemon's masters, all at once, and gives each the inquiry's time.
func (c client) askAll(ctx context.Context, q inquiry.Inquiry) []answer {
	signsIn := q.Asked == inquiry.SignIn && c.whyNotSignIn() == nil
	answers := make([]answer, len(c.Masters))
	var asking parallel.Group
	for i, master := range c.Masters {
		asking.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, cmp.Or(q.Timeout, inquiry.DefaultTimeout))
			defer cancel()
			answers[i].master = master
			answers[i].err = c.ask(ctx, &answers[i], signsIn)
		})
	}
	asking.Wait()
	return answers
}

func (c client) ask(ctx context.Context, a *answer, signsIn bool) error {
	channel, err := wire.Open(ctx, a.master.String(), wire.Route{Transport: c.transport()})
	if err != nil {
		return err
	}
	defer channel.Close()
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
	port := cmp.Or(c.PublishPort, a.signIn.PublishPort, saltconf.DefaultPublishPort)
	a.publisher = saltconf.Endpoint{Host: a.master.Host, Port: port}
	a.publishErr = wire.ReachPublisher(ctx, saltconf.Endpoint{Host: channel.Host(), Port: port}.String(), wire.Route{Transport: c.transport()})
	return nil
}
