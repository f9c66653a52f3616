#!/bin/sh
# Installs the programs that `make integration` runs, where they are missing. Needs Debian 12 and root.
set -eu
cd "$(dirname "$0")/.."

# The salt account must be able to read what is installed here.
umask 022

missing=
for package in acl bsdutils curl dbus debian-archive-keyring debootstrap fish gcc gcc-mingw-w64-x86-64-win32 git \
	hiera-eyaml hostname iproute2 libc6-dev make man-db mount openssh-client openssl passwd procps puppet-agent \
	puppetserver python3 rpm rsync strace systemd util-linux wine wine64 zsh; do
	dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
if [ -n "$missing" ]; then
	apt-get update -qq
	# Debian leaves Puppet's agent and server disabled, but the server's package still asks a running systemd
	# to start it. A masked unit cannot start. Without systemd, the package starts nothing.
	if [ -d /run/systemd/system ] && [ ! -x /usr/bin/puppetserver ]; then
		systemctl mask --quiet --runtime puppetserver.service
		trap 'systemctl unmask --quiet --runtime puppetserver.service' EXIT
	fi
	# shellcheck disable=SC2086
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
fi

# A module of its own keeps Go's ./... out of build/.
mkdir -p build
echo 'module build' >build/go.mod

# Most test hosts are Debian 13, which has Puppet 8. Those with Puppet 7 are copies of this machine.
[ -n "$(apt-get indextargets 'Label: Debian')" ] || apt-get update -qq
scripts/debian13-tree.sh build/debian13 acl ca-certificates curl dbus hiera-eyaml hostname iproute2 libcap2-bin \
	openssl postgresql procps puppet-agent puppet-terminus-puppetdb puppetdb puppetserver python3 rsync strace \
	systemd systemd-sysv tzdata &
debian13=$!

# Takes what Debian lacks from conda-forge: from_conda_forge DIRECTORY PACKAGE...
from_conda_forge() {
	prefix=$PWD/build/$1
	shift
	if ! command -v micromamba >/dev/null; then
		echo "install micromamba, so that $1 can be taken from conda-forge" >&2
		exit 1
	fi
	micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

command -v pwsh >/dev/null || [ -x build/powershell/bin/pwsh ] || from_conda_forge powershell powershell

# Salt's own packages bring Python 3.10.
[ -x build/python/bin/python ] || from_conda_forge python python=3.10
[ -x build/python/bin/ruff ] || build/python/bin/python -m pip install --quiet --root-user-action ignore ruff==0.17.8
[ -x build/python/bin/mypy ] || build/python/bin/python -m pip install --quiet --root-user-action ignore mypy==2.5.0

while read -r release; do
	environment=build/salt/$release
	# The copy is made last, so an installation that was cut short, or whose list has changed, is done again.
	cmp -s scripts/salt-requirements.txt "$environment/requirements.txt" && continue
	case $release in
	3006.0) pins="pyzmq==25.1.2 setuptools==69.5.1" ;;
	*) pins="pyzmq==27.3.0" ;;
	esac
	build/python/bin/python -m venv --clear "$environment"
	# shellcheck disable=SC2086
	"$environment/bin/python" -m pip install --quiet --requirement scripts/salt-requirements.txt $pins
	"$environment/bin/python" -m pip install --quiet --no-deps "salt==$release"
	"$environment/bin/salt-call" --version
	cp scripts/salt-requirements.txt "$environment/requirements.txt"
done <internal/testrig/hosts/salt-releases.txt

wait "$debian13"
