#!/bin/sh
# test-on-wine.sh GO-TEST-ARGUMENT...: runs unit tests as Windows programs. Needs what install-test-tools.sh installs.
set -eu
cd "$(dirname "$0")/.."
# Without the overrides Wine offers to download Mono and Gecko.
export WINEPREFIX="$PWD/build/wine-unit" WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml= DISPLAY= LC_ALL=C.UTF-8
mkdir -p "$WINEPREFIX"
scripts/wine-prefix.sh
# The server keeps this prefix alive between programs, and -k ends this prefix's alone.
wineserver -p
trap 'wineserver -k' EXIT
# Wine's own services start now, or they would hold the first test's output open.
wine cmd /c exit >/dev/null 2>&1

# Wine 8 lacks the call with which os.RemoveAll deletes, so this has the tests use Go's way for older systems.
printf 'package testing\nimport "internal/syscall/windows"\nfunc init() { windows.TestDeleteatFallback = true }\n' \
	>"$WINEPREFIX/old_delete.go"
printf '{"Replace": {"%s": "%s"}}' "$(go env GOROOT)/src/testing/old_delete.go" "$WINEPREFIX/old_delete.go" \
	>"$WINEPREFIX/overlay.json"
GOOS=windows go test -exec wine -overlay "$WINEPREFIX/overlay.json" "$@"
