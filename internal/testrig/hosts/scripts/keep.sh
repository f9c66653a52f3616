# Runs a host in a cgroup of its own until standard input closes, and then ends every process in it.
# It needs CGROUP (a path that does not exist yet), NETWORK (nsenter's option for it) and BOOT (boot.sh), and
# prints the id of the host's process 1.
set -eu
mkdir -p "$CGROUP/shell"

pull_the_plug() {
	echo 1 >"$CGROUP/cgroup.kill"
	while grep -q 'populated 1' "$CGROUP/cgroup.events"; do sleep 0.02; done
	find "$CGROUP" -depth -type d -delete
}
trap pull_the_plug EXIT
# Ctrl-C ends the test, which closes standard input.
trap '' INT HUP TERM

(
	echo 0 >"$CGROUP/cgroup.procs"
	exec env --default-signal nsenter "$NETWORK" \
		unshare --cgroup --mount --uts --ipc --pid --fork --kill-child sh -c "$BOOT"
) >&2 &
parent=$!
until pgrep --parent $parent --exact systemd; do
	kill -0 $parent
	sleep 0.02
done
cat
