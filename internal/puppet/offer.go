package puppet

import (
	"cmp"
	"crypto/rsa"
	"errors"
	"fmt"
	"net/http"

	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/puppet/puppetapi"
	"github.com/nodetrust/nodetrust/keys"
)

// offer is what a CA server hands to anyone. None of it is trusted for having come from there.
type offer struct {
	// failure is why the server gave none of this, though it answered.
	failure error
	cas     bundle[certificate]
	crls    bundle[crl]
	// signed and request are what it holds under the agent's name, unless recordUnknown says why that is not known.
	signed        *certificate
	request       keydir.File
	recordUnknown error
}

var errNoCA = errors.New("it is a Puppet Server, but it has no CA")

// askCA fails only if the server stops answering.
func (q asker) askCA(session *puppetapi.Session, source string) (offer, error) {
	questions := []puppetapi.Question{puppetapi.CABundle, puppetapi.CRLs}
	if q.certname != "" {
		questions = append(questions, puppetapi.Certificate(q.certname), puppetapi.Request(q.certname))
	}
	var replies caReplies
	for i, question := range questions {
		if i == len(replies)-1 && replies[i-1].Status == http.StatusOK {
			replies[i].Status = http.StatusNotFound // A CA ignores any request for a name that it has signed.
			break
		}
		var err error
		if replies[i], err = session.Ask(question); err != nil {
			return offer{}, err
		}
	}
	return replies.decode(source), nil
}

// caReplies are the replies about the bundle, the lists, the agent's certificate and its request.
type caReplies [4]puppetapi.Reply

func (r caReplies) decode(source string) offer {
	bundleReply, crlReply, signedReply, requestReply := r[0], r[1], r[2], r[3]
	o := offer{cas: parseCertificates(source, bundleReply.Body), crls: parseCRLs(source, crlReply.Body)}
	if bundleReply.Status == http.StatusNotFound {
		return offer{failure: errNoCA}
	}
	failure := cmp.Or(unusable("its CA bundle", bundleReply, o.cas.damage),
		unusable("its CRL", crlReply, o.crls.damage),
		checkSizeLimits(o.cas.items, o.crls.items))
	if failure != nil {
		return offer{failure: failure}
	}
	if signedReply.Status != http.StatusNotFound {
		signed := parseCertificates(source, signedReply.Body)
		o.recordUnknown = cmp.Or(unusable("this agent's certificate", signedReply, signed.damage),
			checkSizeLimits(signed.items, nil))
		if o.recordUnknown == nil {
			o.signed = &signed.items[0]
		}
	}
	if requestReply.Status != http.StatusNotFound {
		o.request = keydir.NewFile(source, requestReply.Body, nil)
		damage := o.request.Damage
		if damage == nil && o.request.Key.Kind != keys.Request {
			damage = errors.New("it contains " + o.request.Key.Kind.Describe())
		}
		o.recordUnknown = cmp.Or(o.recordUnknown, unusable("this agent's request", requestReply, damage))
	}
	return o
}

func unusable(what string, reply puppetapi.Reply, damage error) error {
	switch {
	case reply.Status != http.StatusOK:
		return fmt.Errorf("it answers %s when asked for %s", statusText(reply), what)
	case damage != nil:
		return fmt.Errorf("what it sends as %s does not load: %w", what, damage)
	}
	return nil
}

// checkSizeLimits refuses what a stranger could send to keep the checking of signatures going for minutes.
func checkSizeLimits(certs []certificate, lists []crl) error {
	const mostItems, mostBits, mostNameBytes = 16, 8192, 2048
	if len(certs) > mostItems || len(lists) > mostItems {
		return fmt.Errorf("it has more than %d certificates or CRLs in one chain", mostItems)
	}
	for _, c := range certs {
		if key, isRSA := c.PublicKey.(*rsa.PublicKey); isRSA && key.N.BitLen() > mostBits {
			return fmt.Errorf("it has an RSA key of more than %d bits", mostBits)
		}
		if len(c.RawSubject) > mostNameBytes || len(c.RawIssuer) > mostNameBytes {
			return fmt.Errorf("it has a certificate with a name of more than %d bytes", mostNameBytes)
		}
	}
	return nil
}
