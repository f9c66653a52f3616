#!/bin/sh
# debian13-tree.sh TREE PACKAGE...: makes the Debian 13 that test hosts are copies of, from the mirror that apt
# already uses. It starts no service. Needs Debian, root and debootstrap.
set -eu
tree=$1
shift
# The list is written last, so a tree that was cut short, or whose list has changed, is made again.
[ "$(cat "$tree/packages" 2>/dev/null)" != "$*" ] || exit 0
rm -rf --one-file-system "$tree"

# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
# What debootstrap mounts in the tree goes with the namespace.
unshare --mount debootstrap --variant=minbase trixie "$tree" "${mirror:?apt knows no Debian mirror}" >/dev/null
printf '#!/bin/sh\nexit 101\n' >"$tree/usr/sbin/policy-rc.d"
chmod 755 "$tree/usr/sbin/policy-rc.d"
echo force-unsafe-io >"$tree/etc/dpkg/dpkg.cfg.d/unsafe-io"
cp /etc/hosts /etc/resolv.conf "$tree/etc/"
apt-config dump | grep -i '^Acquire::.*proxy' >"$tree/etc/apt/apt.conf.d/proxy" || true
# Puppet's packages run Facter while they install.
mkdir -p "$tree/etc/facter"
echo 'facts : { blocklist : ["EC2", "ec2_metadata", "ec2_userdata", "gce", "az_metadata", "cloud"] }' \
	>"$tree/etc/facter/facter.conf"

# apt_get online|offline ARGUMENT... runs in the tree. Nothing that it starts outlives it.
apt_get() {
	[ "$1" = online ] && network= || network=--net
	shift
	# shellcheck disable=SC2016,SC2086
	unshare $network --mount --uts --pid --fork --kill-child \
		sh -ec 'mount -t proc proc "$0/proc"; exec chroot "$0" "$@"' "$tree" \
		env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive \
		apt-get -qq --no-install-recommends "$@" >/dev/null
}
apt_get online update
apt_get online --download-only install "$@"
apt_get offline install "$@"
apt_get offline clean
echo "$*" >"$tree/packages"
