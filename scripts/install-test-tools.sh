#!/bin/sh
# Installs the programs that `make integration` runs, where they are missing. Needs Debian and root.
set -eu
cd "$(dirname "$0")/.."

missing=
for package in acl bsdutils fish gcc gcc-mingw-w64-x86-64-win32 git hiera-eyaml iproute2 libc6-dev make man-db mount \
	openssh-client openssl passwd puppet-agent python3 rpm strace util-linux wine wine64 zsh; do
	dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
if [ -n "$missing" ]; then
	apt-get update -qq
	# Debian leaves Puppet's agent disabled, so installing it contacts no server.
	# shellcheck disable=SC2086
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
fi

# Debian has no PowerShell.
if ! command -v pwsh >/dev/null && [ ! -x build/powershell/bin/pwsh ]; then
	if ! command -v micromamba >/dev/null; then
		echo "install PowerShell 7, or micromamba so that it can be taken from conda-forge" >&2
		exit 1
	fi
	micromamba create --quiet --yes --prefix "$PWD/build/powershell" --override-channels --channel conda-forge powershell
fi
