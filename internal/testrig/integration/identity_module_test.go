//go:build integration

package integration

import (
	"fmt"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

func TestThePuppetModuleFailsOnADeadConjurKeyOrReplacesIt(t *testing.T) {
	t.Parallel()
	sandbox := moduleSandbox(t)
	manifest := func(verify bool) string {
		return fmt.Sprintf(`nodetrust::conjur_identity { 'web/node-01':
			url => 'http://127.0.0.1:8080', account => 'acme', token => Sensitive('%s'), verify => %t }`,
			conjurtest.Token, verify)
	}
	machinetest.Write(t, sandbox.Dir, machinetest.Files{
		"plain.pp": manifest(false), "verify.pp": manifest(true), "key": identityKey,
	})
	sandbox.Run(`
		NODETRUST_AS_CONJUR=127.0.0.1:8080 ./conjur & trap "kill $!" EXIT
		nodetrust identity store --url http://127.0.0.1:8080 --login `+identityLogin+` --key-file key
		for manifest in plain verify plain verify; do
			code=0; `+puppetApply+`$manifest.pp >>log 2>&1 || code=$?
			printf '%s:%s ' $manifest $code
		done
		cat log`).Exits(0).Says("plain:6 verify:2 plain:0 verify:0", "identity.rejected")
}
