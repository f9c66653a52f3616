package access_test

import (
	"testing"

	"github.com/nodetrust/nodetrust/identity/access"
)

func TestNoAnswerComesFromStaleKeyFiles(t *testing.T) {
	m := master(t, "keys.cache_driver: mmap_key\npublisher_acl: {u: [{'web*': [.*]}]}", nil)
	options, request := access.Options{SaltVersion: "3008.3"}, access.Request{User: "u", Function: "test.ping"}
	request.Target = compound("web1")
	_, _, targetsErr := access.Targets(m, options, request.Target)
	answer, _, checkErr := access.Check(m, options, request)
	_, _, lintErr := access.Lint(m, options)
	_, _, exportErr := access.Export(m, options, false)
	for _, err := range []error{targetsErr, checkErr, lintErr, exportErr} {
		says(t, "keys.cache_driver is mmap_key", err)
	}
	same(t, "decision", access.Unknown, answer.Decision)
}
