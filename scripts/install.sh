#!/bin/sh
# Installs the nodetrust binary from a release. On any failure, a binary that is already there stays as it is.
set -eu

usage() {
	cat <<'END'
usage: install.sh [--dir DIRECTORY] SOURCE

SOURCE is the base URL, or the directory, that holds a release's SHA256SUMS and archives.
DIRECTORY is where the binary goes. The default is /usr/local/bin.
END
}

fail() {
	printf 'install.sh: %s\n' "$1" >&2
	exit 1
}

have() { command -v "$1" >/dev/null 2>&1; }

read_arguments() {
	source=
	directory=/usr/local/bin
	while [ $# -gt 0 ]; do
		case $1 in
		-h | --help) usage; exit 0 ;;
		--dir=*) directory=${1#*=} ;;
		--dir) [ $# -gt 1 ] || misused; shift; directory=$1 ;;
		-*) misused ;;
		*) [ -z "$source" ] || misused; source=$1 ;;
		esac
		shift
	done
	if [ -z "$source" ] || [ -z "$directory" ]; then misused; fi
	case $directory in /*) ;; *) directory=$PWD/$directory ;; esac
}

misused() {
	usage >&2
	exit 2
}

find_platform() {
	case $(uname -m) in
	x86_64 | amd64) architecture=amd64 ;;
	aarch64 | arm64) architecture=arm64 ;;
	*) fail "there is no nodetrust for the processor $(uname -m)" ;;
	esac
	platform=$(uname -s | tr '[:upper:]' '[:lower:]')_$architecture
}

# Copies a file of the release into the work directory.
get() {
	from=${source%/}/$1
	case $source in
	http://* | https://*)
		if have curl; then
			curl --fail --silent --show-error --location --globoff --proto-redir "=https,${source%%:*}" \
				--connect-timeout 30 --speed-time 60 --output "$work/$1" "$from"
		elif have wget; then
			wget -q -T 60 -O "$work/$1" "$from"
		elif have fetch; then
			fetch -q -T 60 -o "$work/$1" "$from"
		else
			fail "downloading needs curl, wget or fetch"
		fi
		;;
	*) cat <"$from" >"$work/$1" ;;
	esac || fail "could not get $1 from the source"
}

sha256_of() {
	if have sha256sum; then
		sha256sum
	elif have shasum; then
		shasum -a 256
	elif have sha256; then
		sha256
	else
		fail "verifying the checksum needs sha256sum, shasum or sha256"
	fi <"$1"
}

# Sets archive and expected from the one line of SHA256SUMS that is for this platform.
choose_archive() {
	# Keeping only ASCII text also reads a list that was saved again on Windows.
	lines=$(tr -cd '\n -~' <"$work/SHA256SUMS" |
		grep -E "^[0-9A-Fa-f]{64} [ *]nodetrust_[0-9A-Za-z.+~_-]+_${platform}\\.tar\\.gz *\$") ||
		fail "SHA256SUMS lists no archive for $platform"
	[ "$(echo "$lines" | wc -l)" -eq 1 ] || fail "SHA256SUMS lists several archives for $platform; give one release"
	expected=$(echo "$lines" | cut -c 1-64 | tr A-F a-f)
	archive=$(echo "$lines" | cut -c 67- | tr -d ' ')
}

main() {
	export LC_ALL=C
	umask 022
	read_arguments "$@"
	find_platform
	target=$directory/nodetrust
	[ ! -d "$target" ] || fail "$target is a directory"

	# The work is done beside the target, so that the last step is a rename, and a noexec /tmp does no harm.
	work=$(mkdir -p "$directory" && mktemp -d "$directory/.nodetrust-install.XXXXXX") ||
		fail "cannot write to $directory; run this as root, or name another place with --dir"
	trap 'rm -rf "$work"' EXIT
	trap 'exit 1' HUP INT TERM

	get SHA256SUMS
	choose_archive
	get "$archive"
	found=$(sha256_of "$work/$archive")
	found=${found%% *}
	[ "$found" = "$expected" ] ||
		fail "$archive was not installed: its SHA-256 checksum is $found, but SHA256SUMS has $expected"

	tar -xzOf - nodetrust <"$work/$archive" >"$work/nodetrust" || fail "could not take nodetrust out of $archive"
	chmod 755 "$work/nodetrust"
	if ! version=$("$work/nodetrust" --version) || [ -z "$version" ]; then
		fail "the nodetrust in $archive does not run on this machine"
	fi
	if [ -x "$target" ] && cmp -s "$work/nodetrust" "$target"; then
		printf '%s is already at %s\n' "$version" "$target"
		return
	fi
	mv -f "$work/nodetrust" "$target"
	printf 'installed %s at %s\n' "$version" "$target"
}

# Nothing runs before this line, so a download of this script that was cut short does nothing.
main "$@"
