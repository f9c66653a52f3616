package puppetservice

import (
	"regexp"
	"slices"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine/service"
)

// Outcome is how a run of the agent ended.
type Outcome int

// The outcomes.
const (
	// Unheard means that nothing tells of any run.
	Unheard Outcome = iota
	Succeeded
	// Unrelated is a failure that came after the server had let the agent in, and that is not about any key.
	Unrelated
	Failed
)

// Word is the last that a daemon has said of its work. Line is empty for a success.
type Word struct {
	Outcome Outcome
	service.Failure
}

// run is what a report or the journal holds of one run of the agent.
type run struct {
	source string
	end    time.Time
	// node and server are the name under which it asked, and whom. Either may be unknown.
	node, server string
	// errors are those that Puppet itself logged, in order, and resourceErrors those of the files that it fetched
	// and the resources that it applied.
	errors, resourceErrors []service.Failure
	// isApplied means that it applied a catalog, and isFromCache that this was an old one, for want of a new.
	isApplied, isFromCache bool
}

var (
	// noCatalog is how the error starts with which a run gives up on its server.
	noCatalog = regexp.MustCompile(`^(Could not retrieve catalog from remote server|Failed to apply catalog|` +
		`Could not run Puppet configuration client|Could not select a functional puppet)`)
	// vague says only that there was an error before it.
	vague = regexp.MustCompile(`No more routes to|Could not select a functional puppet|^Wrapped exception|` +
		`^Could not retrieve catalog; skipping run|^Exiting now|^Could not run$|^Not using cached catalog`)
	// forbidden is a request that the server's rules deny.
	forbidden = regexp.MustCompile(`Error 403 on SERVER`)
	// aboutCode is a fault in the manifests, the environment or the agent's hooks.
	aboutCode = regexp.MustCompile(`Evaluation Error|Could not parse for environment|Syntax error at|` +
		`Could not find (class|node statement|resource|dependency|environment)|dependency cycle|` +
		`Duplicate declaration|Invalid relationship|` +
		// With no place in a manifest, the resource is one that the agent has made from its own settings.
		`(Parameter \S+ failed on|Validation of \S+ failed).*\((file|line):|` +
		`no parameter named|Resource type not found|Cannot alias|not found on server, aborting run|` +
		`strict_environment_mode is set|Could not run command from p\w+run_command`)
	// aboutKeys keeps an error that names the code from passing for unrelated, since a lookup may need a key.
	aboutKeys = regexp.MustCompile(`(?i)eyaml|pkcs7|decrypt|openssl|SSL_|javax\.net|PKIX|certificate verify|` +
		`permission denied|forbidden|unauthori[sz]ed|/pdb/|\b40[13] `)
	undecryptable = regexp.MustCompile(`hiera-eyaml backend error decrypting`)
	unreadFile    = regexp.MustCompile(`Permission denied|No such file`)
)

// isUnrelated reports whether an error is provably not about identity.
func isUnrelated(line string) bool {
	return aboutCode.MatchString(line) && !aboutKeys.MatchString(line)
}

// word says how the run ended. Its status does not tell, since one that falls back on its cached catalog counts as
// a success. Whatever kept it from a new catalog is a failure, unless it is known to be unrelated.
func (r run) word() Word {
	end := slices.IndexFunc(r.errors, func(f service.Failure) bool { return noCatalog.MatchString(f.Line) })
	if end < 0 && r.isApplied && !r.isFromCache {
		isDenied := func(f service.Failure) bool { return forbidden.MatchString(f.Line) }
		if i := slices.IndexFunc(r.resourceErrors, isDenied); i >= 0 {
			return Word{Failed, r.resourceErrors[i]}
		}
		return Word{Succeeded, service.Failure{File: r.source, Time: r.end}}
	}
	errors := r.errors
	if end >= 0 {
		errors = errors[:end+1]
	}
	if len(r.resourceErrors) > 0 && (end < 0 || pluginFailure.MatchString(errors[end].Line)) {
		errors = append(slices.Clip(errors), r.resourceErrors[0])
	}
	failure := service.Failure{File: r.source, Line: "the run got no new catalog", Time: r.end}
	for i, f := range errors {
		if i == 0 || !vague.MatchString(f.Line) {
			failure = f
		}
	}
	if isUnrelated(failure.Line) {
		return Word{Unrelated, failure}
	}
	return Word{Failed, failure}
}

var (
	pluginFailure = regexp.MustCompile(`Failed to retrieve (plugin|pluginfacts|locales)`)
	// refusal is a fault of the connection, of either side's certificate or of the enrolment. It leaves out what
	// OpenSSL may refuse and Go accept, such as a weak key or a list of ciphers.
	refusal = regexp.MustCompile(`Failed to open TCP connection|timed out connect operation|No more routes to|` +
		`Could not select a functional puppet|is unavailable: 5|Error 50[234] on SERVER|` +
		`Connection reset by peer|Broken pipe|end of file reached|unexpected eof|` +
		`did not match (server certificate|expected digest)|alert (certificate|bad certificate|unknown ca)|` +
		`certificate verify failed.*(expired|not yet valid|revoked|unable to get|self.signed|signature failure)|` +
		`does not match its private key|Couldn't fetch certificate|Failed to submit the CSR|` +
		`did not match expected digest|The (certificate|CRL|issuer) .*(expired|not yet valid|missing)|is revoked`)
	address = regexp.MustCompile(`(?:https://|connection to )([^/\s]+:\d+)`)
)

// IsRefusal reports whether the failure is one that a good answer to the agent's own certificate disproves.
func (w Word) IsRefusal() bool {
	return w.Outcome == Failed && refusal.MatchString(w.Line) && !serversOwn.MatchString(w.Line)
}

// serversOwn is an answer of Puppet Server itself. It may quote a refusal that the server has met.
var serversOwn = regexp.MustCompile(`Error (4\d\d|500) on SERVER`)

// Addresses returns the servers and proxies that the failure names, as host:port.
func (w Word) Addresses() (named []string) {
	for _, match := range address.FindAllStringSubmatch(w.Line, -1) {
		named = append(named, match[1])
	}
	return named
}

// IsForbidden reports whether the server's rules denied a request.
func (w Word) IsForbidden() bool { return w.Outcome == Failed && forbidden.MatchString(w.Line) }

// IsUndecryptable reports whether eyaml had its key, and could not decrypt a value with it.
func (w Word) IsUndecryptable() bool {
	return w.Outcome == Failed && undecryptable.MatchString(w.Line) && !unreadFile.MatchString(w.Line)
}
