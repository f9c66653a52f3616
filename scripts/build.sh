#!/bin/sh
# Builds the binary for $GOOS and $GOARCH, from the same code and with the same compiler flags as the tests' binary.
# Usage: scripts/build.sh OUTPUT [VERSION]. A build with a VERSION is a release, and records nothing of the checkout.
set -eu

export CGO_ENABLED=0
if [ $# -gt 1 ]; then
	exec go build -trimpath -buildvcs=false -ldflags "-X github.com/nodetrust/nodetrust/commands.version=$2" -o "$1" .
fi
exec go build -o "$1" .
