#!/bin/sh
# test-as-user.sh [MAKE-ARGUMENT...]: has an account without privileges run `make test` in a copy of the checkout,
# as a newcomer would. Needs root.
set -eu
cd "$(dirname "$0")/.."
go mod download
home=$(mktemp -d)
trap 'rm -rf --one-file-system "$home"' EXIT
mkdir "$home/nodetrust" "$home/modules"
git ls-files -z --cached --others --exclude-standard | tar -c --null -T - --ignore-failed-read | tar -x -C "$home/nodetrust"
chown -R nobody: "$home"

# The modules that root has downloaded may lie behind a closed home, so they are mounted where the account can read them.
# shellcheck disable=SC2016
unshare --mount sh -ec 'mount --bind -o ro "$0" "$1"; shift; exec "$@"' "$(go env GOMODCACHE)" "$home/modules" \
	setpriv --reuid nobody --regid nogroup --clear-groups \
	env -i HOME="$home" PATH="$(go env GOROOT)/bin:/usr/bin:/bin" GOMODCACHE="$home/modules" GOPROXY=off \
	make -C "$home/nodetrust" test "$@"
