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

title '1. A Conjur identity that is stored as host:port'
show 0 'nodetrust identity find --root linux'
title '2. A Windows minion with two key directories'
show 1 'nodetrust pki locate --root windows'
title '3. One key, denied over its line ends'
show 1 'cd linux/etc/salt/pki/master && nodetrust key compare --salt-version 3005.1 minions/web1 minions_denied/web1'
title '4. A Puppet server that is locked out of its eyaml key'
show 1 'nodetrust ownership check --root linux'
title '5. A rule on grains, with the minions behind a syndic'
show 1 'nodetrust access check --root linux --eauth pam --user saltdev --target ub1 test.ping'

title 'All five at once'
show 1 'nodetrust doctor --root linux'
title 'The commands that it suggests, as printed'
nodetrust doctor --root linux --out report.txt || true
sed -n 's/^  fix: \(nodetrust .*\)/\1/p' report.txt | uniq >commands.txt
while IFS= read -r line; do show 0 "$line"; done <commands.txt
title 'What is left takes an upgrade, which no command here can do'
show 1 'nodetrust doctor --root linux'
show 0 'nodetrust doctor --root linux --skip access --quiet'
