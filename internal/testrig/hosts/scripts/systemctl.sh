#!/bin/sh
# Stands in for systemctl on a test host. It runs a service as its unit file says, as far as Salt's and Puppet's
# units need. A service's output since its last start is in /var/log/journal/UNIT.log, and the rest in UNIT.old.

# Prints each value of a key in the unit.
setting() {
	sed -e ':join' -e '/\\$/{N;s/\\\n//;b join' -e '}' "$file" | sed -n "s/^$1=//p"
}

is_active() {
	MAINPID=$(cat "/run/host/units/$unit" 2>/dev/null) && kill -0 "$MAINPID" 2>/dev/null
}

# Sets the environment that the unit's commands get, and the command that switches to their account.
prepare() {
	user=$(setting User)
	as_user="setpriv --reuid ${user:=root} --regid $(id -g "$user") --init-groups"
	mask=$(setting UMask)
	set -a
	HOME=$(getent passwd "$user" | cut -d: -f6)
	for path in $(setting EnvironmentFile); do
		[ ! -e "${path#-}" ] || . "${path#-}"
	done
	for name in $(setting RuntimeDirectory); do
		RUNTIME_DIRECTORY=/run/$name
		install -d -o "$user" -g "$(id -g "$user")" "$RUNTIME_DIRECTORY"
	done
	set +a
	umask "${mask:-022}"
	cd /
}

run_each() {
	setting "$1" | while read -r command; do
		eval "$as_user $command" </dev/null || exit 1
	done
}

start() {
	is_active && return
	stop # A main process that died may have left its workers.
	prepare
	log=/var/log/journal/$unit.log
	[ ! -e "$log" ] || cat "$log" >>"${log%.log}.old"
	: >"$log"
	run_each ExecStartPre || return
	eval "exec setsid $as_user $(setting ExecStart)" </dev/null >>"$log" 2>&1 &
	MAINPID=$!
	echo "$MAINPID" >"/run/host/units/$unit"
	# The unit's further commands may signal the process, which they can only do once it has their account.
	while [ "$user" != root ] && is_active && [ "$(stat -c %U "/proc/$MAINPID")" != "$user" ]; do sleep 0.01; done
	run_each ExecStartPost
}

stop() {
	if is_active; then
		kill "$MAINPID"
		timeout 20 tail --pid "$MAINPID" --sleep-interval 0.05 -f /dev/null
	fi
	[ -z "$MAINPID" ] || kill -s KILL -- "-$MAINPID" 2>/dev/null
	rm -f "/run/host/units/$unit"
}

act() {
	unit=${1%.service}
	file=/etc/systemd/system/$unit.service
	[ -e "$file" ] || file=/lib/systemd/system/$unit.service
	if [ ! -e "$file" ]; then
		echo "Unit $unit.service not found." >&2
		return 5
	fi
	link=/etc/systemd/system/multi-user.target.wants/$unit.service
	case $verb in
	start) start ;;
	stop) stop ;;
	restart) stop && start ;;
	try-restart) ! is_active || { stop && start; } ;;
	reload) is_active && prepare && run_each ExecReload ;;
	is-active) if is_active; then echo active; else echo inactive && return 3; fi ;;
	enable) ln -sf "$file" "$link" ;;
	disable) rm -f "$link" ;;
	*) echo "This stand-in for systemctl has no \"$verb\"." >&2 && return 1 ;;
	esac
}

verb=$1
shift
# Salt's grains ask for the version.
[ "$verb" != --version ] || printf 'systemd 252\n+PAM\n'
for name; do
	(act "$name") || exit
done
