# Turns new namespaces into a Debian host of its own, and becomes its systemd. It needs NAME (the host's short name),
# TREE (the Debian that it is a copy of), NODETRUST, PYTHON and SALT (paths of the build), and PURGE (paths to drop).
set -eu
umask 022

# All that the host writes is in memory, so nothing is left behind.
mount -t tmpfs -o mode=755 tmpfs /run
cd /run
mkdir -p dev home media mnt opt proc run srv sys host/python host/salt
mkdir -m 700 root
mkdir -m 1777 tmp
for dir in bin lib lib64 sbin; do ln -s usr/$dir $dir; done
for dir in etc usr var; do
	layer=host/layers/$dir
	mkdir -p $dir $layer/upper $layer/work
	mount -t overlay overlay -o "lowerdir=$TREE/$dir,upperdir=$layer/upper,workdir=$layer/work" $dir
done
mount --bind -o ro "$PYTHON" host/python
mount --bind -o ro "$SALT" host/salt
install "$NODETRUST" usr/local/bin/nodetrust

# The kernel is the machine's, so its settings are read-only here, and the host has no real devices.
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/full /dev/null /dev/random /dev/tty /dev/urandom /dev/zero dev/
mkdir dev/pts
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx

mkdir machine
pivot_root . machine
cd /
umount --lazy /machine
rmdir /machine

# Whatever the tree has of these is not this host's, and no service that the tree has enabled starts.
# shellcheck disable=SC2086
rm -rf $PURGE /etc/salt /var/cache/salt /var/lib/salt /var/log/salt /etc/puppetlabs /etc/conjur* /var/lib/nodetrust \
	/etc/systemd/system/* /etc/rc?.d/* /etc/rc.local /etc/fstab /etc/hostname /etc/hosts /etc/resolv.conf \
	/etc/machine-id /var/lib/dbus/machine-id /var/log/journal /usr/sbin/policy-rc.d
for unit in dev-hugepages.mount getty.target proc-sys-fs-binfmt_misc.automount sys-fs-fuse-connections.mount \
	sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount systemd-binfmt.service \
	systemd-journald-audit.socket systemd-logind.service systemd-modules-load.service systemd-random-seed.service \
	systemd-sysctl.service timers.target ldconfig.service; do
	ln -s /dev/null /etc/systemd/system/$unit
done
mkdir -p /etc/systemd/journald.conf.d
printf '[Journal]\nRateLimitIntervalSec=0\nReadKMsg=no\n' >/etc/systemd/journald.conf.d/test.conf

hostname "$NAME"
echo "$NAME" >/etc/hostname
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
echo "nameserver 127.0.0.1" >/etc/resolv.conf
sed -i 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf

exec setpriv --bounding-set -sys_time,-sys_module,-sys_rawio,-syslog,-audit_control,-audit_read,-wake_alarm,-mknod \
	env -i container=nodetrust /lib/systemd/systemd --unit=multi-user.target
