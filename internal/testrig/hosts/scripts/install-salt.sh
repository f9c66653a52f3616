# Installs one Salt daemon as the Salt Project's onedir packages do. It needs RELEASE and ROLE.
onedir=/opt/saltstack/salt

# Mounts a directory of the build so that the host can change it, and the build stays as it is.
mount_copy() {
	layer=$(mktemp -d -p /host/layers)
	mkdir -p "$layer/upper" "$layer/work" "$2"
	mount -t overlay overlay -o "lowerdir=$1,upperdir=$layer/upper,workdir=$layer/work" "$2"
}

if [ ! -d $onedir ]; then
	mount_copy /host/python $onedir
	mount_copy "/host/salt/$RELEASE/lib/python3.10/site-packages" $onedir/lib/python3.10/site-packages
	for program in "/host/salt/$RELEASE"/bin/salt*; do
		name=${program##*/}
		# Where its path is long, pip writes three lines that start Python through sh; Python skips them.
		{ echo "#!$onedir/bin/python3.10"; cat "$program"; } >"$onedir/$name"
		chmod 755 "$onedir/$name"
	done
	getent passwd salt >/dev/null || useradd --system --user-group --home-dir $onedir --shell /usr/sbin/nologin salt
	mkdir -p /etc/salt/pki /var/cache/salt /var/log/salt /run/salt
	ln -sf $onedir/salt-call /usr/bin/
fi

ln -sf "$onedir/salt-$ROLE" /usr/bin/
case $ROLE in
master)
	ln -sf $onedir/salt $onedir/salt-key $onedir/salt-run /usr/bin/
	echo "user: salt" >/etc/salt/master
	install -d -o salt -g salt /etc/salt/master.d /etc/salt/pki/master /var/cache/salt/master /run/salt/master
	install -o salt -g salt -m 640 /dev/null /var/log/salt/master
	install -o salt -g salt -m 640 /dev/null /var/log/salt/key
	;;
minion)
	echo "# The settings are in minion.d." >/etc/salt/minion
	mkdir -p /etc/salt/minion.d /etc/salt/pki/minion /var/cache/salt/minion
	;;
esac

# The settings of the Salt Project's units. Only a proxy is restarted when it fails.
unit=salt-$ROLE arguments= order="After=network.target" service="Type=notify
NotifyAccess=all"
case $ROLE in
minion) order="$order salt-master.service" service="$service
KillMode=process" ;;
syndic) order="$order
PartOf=salt-master.service" ;;
proxy) unit=salt-proxy@ arguments=" --proxyid=%i" service="Type=simple
Restart=on-failure
RestartSec=5s" ;;
esac
cat >"/lib/systemd/system/$unit.service" <<END
[Unit]
Description=Salt $ROLE
$order

[Service]
$service
LimitNOFILE=8192
ExecStart=/usr/bin/salt-$ROLE$arguments

[Install]
WantedBy=multi-user.target
END
[ "$ROLE" = proxy ] || systemctl enable --quiet "$unit"
