#!/bin/sh
# Fails if an exported Go name of the last release is gone, or has changed in a way that breaks a caller.
# $1 is apidiff. The release is kept as source, since export data does not outlive a Go upgrade.
set -eu
apidiff=$1
module=github.com/nodetrust/nodetrust
cd "$(dirname "$0")/.."
release=$(mktemp -d)
trap 'rm -rf "$release"' EXIT

tar -xzf fixtures/released/source.tar.gz -C "$release"
# With -trimpath, the build cache serves each new temporary directory.
(cd "$release" && GOFLAGS=-trimpath "$apidiff" -m -w api "$module" 2>log) || { cat "$release/log" >&2 && exit 1; }
# apidiff exits 0 whatever it finds, and names every internal package on standard error.
breaks=$("$apidiff" -m -incompatible "$release/api" "$module" 2>"$release/log") || { cat "$release/log" >&2 && exit 1; }
# It takes a type that moved to another package and left an alias for a new type. So a change that names
# another of our packages, or that reads the same on both sides, is left to the test of go-names.txt.
breaks=$(printf '%s\n' "$breaks" | sed -e "\\|: changed from .*$module/|d" -e '/: changed from \(.*\) to \1$/d')
if [ -n "$breaks" ]; then
	printf 'These changes break programs that use the last release:\n%s\n' "$breaks" >&2
	exit 1
fi
