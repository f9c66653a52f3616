#!/bin/sh
# Shows the nodetrust on the PATH at work on broken machines that it builds in a
# temporary directory. It changes nothing else, and fails if any step has another exit code.
set -eu
scripts=$(cd "$(dirname "$0")" && pwd)
disks=$(mktemp -d)
trap 'rm -rf "$disks"' EXIT
"$scripts/demo-machine.sh" "$disks"
cd "$disks"

# show CODE LINE: run a command line as an operator would type it.
show() {
	printf '\n$ %s\n' "$2"
	code=0
	sh -c "$2" </dev/null 2>&1 || code=$?
	[ "$code" = "$1" ] || { echo "demo: exit $code, not $1" >&2 && exit 1; }
}
title() { printf '\n\n=== %s\n' "$1"; }

title 'One machine with five real failures'
show 1 'nodetrust doctor --root linux'

title 'Two of them need proof from the other side: the report of the minion web1, and the key that the master accepts'
show 0 'nodetrust doctor --root web1 --json --out web1.json'
accepted=$(nodetrust key fingerprint "$scripts/../fixtures/keys/b-lf.pub")
show 1 "nodetrust repair --root linux --peer web1.json --fingerprint $accepted"

title 'What is left takes an upgrade, which no command here can do'
show 1 'nodetrust doctor --root linux'

title 'Taking the repair back'
show 0 'nodetrust history --root linux'
show 0 'nodetrust undo --root linux'
show 0 'nodetrust doctor --root linux | tail -n 1'
