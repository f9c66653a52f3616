# Turns new namespaces into a Debian host of its own, and stays as its process 1 until standard input closes.
# It needs NAME (the host's full name), NODETRUST, PYTHON and SALT (paths of the build), and PURGE (paths to drop).
set -eu
umask 022

# All that the host writes is in memory, so nothing is left behind. What it needs of the checkout is mounted
# here first, because the checkout may lie in a directory that is closed to the salt account, or replaced below.
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /run/host/python /run/host/salt /run/host/units /run/systemd/system /run/lock
mount --bind -o ro "$PYTHON" /run/host/python
mount --bind -o ro "$SALT" /run/host/salt
install "$NODETRUST" /run/host/nodetrust
cd /

for dir in etc usr var; do
	mkdir -p /run/host/layers/$dir/upper /run/host/layers/$dir/work
	mount -t overlay overlay \
		-o lowerdir=/$dir,upperdir=/run/host/layers/$dir/upper,workdir=/run/host/layers/$dir/work /$dir
done
for dir in home:755 opt:755 root:700 srv:755 tmp:1777 dev/shm:1777; do
	mount -t tmpfs -o "mode=${dir#*:}" tmpfs "/${dir%:*}"
done

# Whatever the machine that runs the tests has of these is not this host's.
# shellcheck disable=SC2086
rm -rf $PURGE /etc/salt /var/cache/salt /var/lib/salt /var/log/salt /etc/puppetlabs /etc/conjur* /var/lib/nodetrust \
	/etc/systemd/system/* /etc/hostname /etc/hosts /etc/machine-id /etc/resolv.conf /usr/bin/systemctl /var/log/journal
mkdir /etc/systemd/system/multi-user.target.wants /var/log/journal
mv /run/host/nodetrust /usr/local/bin/nodetrust

echo "${NAME%%.*}" | tee /etc/hostname >/proc/sys/kernel/hostname
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
echo "nameserver 127.0.0.1" >/etc/resolv.conf
sed -i 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf

echo ready
# While the shell waits for cat it also collects orphans, as process 1 must.
cat
exit
