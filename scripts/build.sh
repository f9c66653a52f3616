#!/bin/sh
# Builds the binary for $GOOS and $GOARCH, with the flags that keep it small. docs/speed.md says what each saves.
# Usage: scripts/build.sh OUTPUT [VERSION]. A build with a VERSION is a release, and records nothing of the checkout.
set -eu

output=$1
link='-s -w -funcalign=8'
vcs=auto
if [ $# -gt 1 ]; then
	link="$link -buildid= -X github.com/nodetrust/nodetrust/commands.version=$2"
	vcs=false
fi

# Inlining is left on (no -l) only in the busy parts of the standard library. For each package, the last pattern
# that matches it counts. maxshapelen puts a hash in place of a long type in the name of a generic function.
short_names=-d=maxshapelen=64
set -- -gcflags "all=-l $short_names" -gcflags "std=$short_names"
for seldom_run in net/... crypto/tls crypto/x509/... crypto/hpke crypto/ecdsa crypto/elliptic \
	text/... regexp/... vendor/... log/... mime/... compress/... flag os/exec encoding/asn1 encoding/csv; do
	set -- "$@" -gcflags "$seldom_run=-l $short_names"
done

CGO_ENABLED=0 exec go build -trimpath -buildvcs=$vcs -tags urfave_cli_no_docs,nethttpomithttp2 "$@" \
	-ldflags "$link" -o "$output" .
