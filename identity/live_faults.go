package identity

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/conjur/conjurconf"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry/dial"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/text"
)

// toleratedSkew is far more than the time that a reply takes, and than clocks kept by NTP differ.
const toleratedSkew = 5 * time.Minute

// The operations by which the standard library names a failure to reach the proxy, and a TLS alert from the peer.
const proxyOperation, alertOperation = "proxyconnect", "remote error"

// explain makes one finding of a request's failure.
func (p *probe) explain(ctx context.Context, client *conjur.Client, err error) {
	operation, _ := errors.AsType[*net.OpError](err)
	unverified, _ := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, conjur.ErrRejected):
		p.findings.Add(finding.IdentityRejected, p.id.Login,
			fmt.Sprintf("%s. The rejected key is in %s", err, p.place), p.replaceDeadKey(p.id.Login))
	case errors.Is(err, conjur.ErrWrongPath):
		match, _, _ := p.find("verify") // The client has just found this identity.
		p.findings = append(p.findings, p.wrongPath(err, p.id.Login, match.Name))
	case operation != nil && operation.Op == proxyOperation:
		p.findings.Add(finding.IdentityUnreachable, p.route.url,
			fmt.Sprintf("the proxy %s, which is used for Conjur, cannot be reached: %.500s",
				client.Proxy(), dial.Describe(operation.Err, p.timeout)),
			finding.Manual("check that the proxy is running, and that its name and port are right"))
	case unverified != nil:
		p.explainCertificate(ctx, client, unverified)
	case operation != nil && operation.Op == alertOperation:
		p.findings.Add(finding.IdentityTLS, p.route.url,
			fmt.Sprintf("the Conjur server at %s broke off the TLS handshake (%v)", p.route.url, operation.Err),
			finding.Manual("make sure that the server offers TLS 1.2 or later, and asks for no client certificate"))
	default:
		p.findings.Add(finding.IdentityUnreachable, p.route.url, p.describeNoAnswer(client, err),
			finding.Manual("check that Conjur is running, that the appliance URL is right, and that no firewall "+
				"blocks this machine"))
	}
}

func (p *probe) describeNoAnswer(client *conjur.Client, err error) string {
	message := err.Error()
	if dial.FailureOf(err) != dial.Other {
		message = fmt.Sprintf("the Conjur server at %s cannot be reached: %s", p.route.url,
			dial.Describe(err, p.timeout))
	}
	switch proxy := client.Proxy(); {
	case proxy != "":
		message += " (asked through the proxy " + proxy + ")"
	case p.config.Go.Get(conjurconf.Proxy) != "":
		message += " (conjur-puppet does not read the proxy setting)"
	}
	return message
}

func (p *probe) explainCertificate(
	ctx context.Context, client *conjur.Client, failure *tls.CertificateVerificationError,
) {
	served := failure.UnverifiedCertificates[0]
	report := func(fault string, remedy *finding.Remedy) {
		p.findings.Add(finding.IdentityTLS, p.route.url,
			fmt.Sprintf("the certificate of the Conjur server at %s %.600s", p.route.url, fault), remedy)
	}
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](failure)
	misnamed, isMisnamed := errors.AsType[x509.HostnameError](failure)
	switch {
	case isInvalid && invalid.Reason == x509.Expired:
		if !p.blamesClock(ctx, client, invalid.Cert) {
			report(describeValidity(invalid.Cert, p.m.Now()),
				finding.Manual("renew that certificate on the server, unless this machine's clock is wrong"))
		}
	case isMisnamed && len(namesOf(served)) == 0 && p.reader().program == conjurPuppet &&
		strings.EqualFold(served.Subject.CommonName, misnamed.Host):
		p.findings.CouldNotCheck(p.route.url, errors.New("the server's certificate names its host only as the "+
			"common name, which conjur-puppet accepts, and conjur-api-go and nodetrust do not"))
	case isMisnamed:
		report(fmt.Sprintf("is not for %s. %s", misnamed.Host, describeNames(served)),
			finding.Decide("use one of the certificate's names in the appliance URL, or give the server a "+
				"certificate for this name"))
	default:
		trusted := "this system trusts"
		if source := p.trustSource(); source != "" {
			trusted = "is in " + source
		}
		report(fmt.Sprintf("was not issued by a valid CA that %s. Its issuer is %.200s (%s)",
			trusted, served.Issuer, strings.TrimPrefix(failure.Err.Error(), "x509: ")),
			onDecision("if the server's CA was changed, get its certificate from whoever runs Conjur, and trust it",
				p.command("configure").Flag("cert-file", "FILE")).
				WithCaveat("A new CA and an impostor look the same from here, "+
					"so do not take the certificate from this connection."))
	}
}

func namesOf(certificate *x509.Certificate) []string {
	return slices.Concat(certificate.DNSNames, lists.Map(certificate.IPAddresses, net.IP.String))
}

func describeNames(certificate *x509.Certificate) string {
	if names := namesOf(certificate); len(names) > 0 {
		return "It is for " + text.Join(names)
	}
	return "It has no subject alternative names"
}

func describeValidity(certificate *x509.Certificate, now time.Time) string {
	if now.Before(certificate.NotBefore) {
		return "is not valid before " + text.Timestamp(certificate.NotBefore)
	}
	return "expired on " + text.Timestamp(certificate.NotAfter)
}

// blamesClock reports this machine's clock if a certificate is out of date by it, and valid by the server's.
// The server is asked for its time without any secret, and must pass every test but that of the date.
func (p *probe) blamesClock(ctx context.Context, client *conjur.Client, certificate *x509.Certificate) bool {
	nearestValid := certificate.NotAfter
	if p.m.Now().Before(certificate.NotBefore) {
		nearestValid = certificate.NotBefore
	}
	date, _ := client.At(nearestValid).Greet(ctx) // Without an answer there is no date, and no proof.
	if date.Before(certificate.NotBefore) || date.After(certificate.NotAfter) {
		return false
	}
	p.reportClocks(finding.Error, date,
		". The server's certificate is valid by the server's clock, but not by this machine's")
	return true
}

func (p *probe) compareClocks(date time.Time) {
	if date.Sub(p.m.Now()).Abs() > toleratedSkew+p.timeout {
		p.reportClocks(finding.Warning, date, "")
	}
}

func (p *probe) reportClocks(severity finding.Severity, date time.Time, effect string) {
	p.findings.AddAs(severity, finding.ClockSkew, p.route.url,
		fmt.Sprintf("this machine's clock says %s, but the clock of the Conjur server at %s says %s%s",
			text.Timestamp(p.m.Now()), p.route.url, text.Timestamp(date), effect),
		finding.Manual("set the clock that is wrong, and keep both synchronised with NTP"))
}
