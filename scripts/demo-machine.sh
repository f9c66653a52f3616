#!/bin/sh
# Builds three disks in the directory $1, from the recorded cases: "linux", one machine with all five
# failures; "web1", a sound minion of it; and "windows", the Salt minion with two key directories.
set -eu
fixtures=$(cd "$(dirname "$0")/../fixtures" && pwd)
keys=$fixtures/keys
mkdir -p "$1"
cd "$1"
umask 022

# put FILE [MODE]: write standard input there.
put() {
	mkdir -p "$(dirname "$1")"
	cat >"$1"
	chmod "${2:-644}" "$1"
}

mkdir linux
cd linux
echo ops1.example.test | put etc/hostname
# Only root can give a file away. For anyone else, every account of the disk is the caller.
uid=$(id -u) gid=$(id -g) server=999 key_mode=600
[ "$uid" = 0 ] || server=$uid key_mode=200
[ "$uid" = 0 ] && server_group=990 || server_group=$gid
printf 'root:x:%s:%s::/root:/bin/sh\npe-puppet:x:%s:%s::/:/bin/false\n' "$uid" "$gid" "$server" "$server_group" | put etc/passwd
printf 'root:x:%s:\npe-puppet:x:%s:\n' "$gid" "$server_group" | put etc/group

# 1. The Conjur identity is stored as host:port.
printf 'appliance_url: https://conjur.example.test:30443\naccount: acme\nversion: 5\n' | put etc/conjur.conf
printf 'machine conjur.example.test:30443\n  login host/ops1\n  password 1inventedkey\n' | put etc/conjur.identity 600

# 2. The minion's accepted pair lies where Debian's package kept it, and upstream's made a new one.
mkdir -p opt/saltstack/salt/lib/python3.10/site-packages/salt-3005.1.dist-info
printf 'master: 127.0.0.1\nid: ops1\n' | put etc/salt/minion
put var/lib/salt/pki/minion/minion.pem 400 <"$keys/b-private-pkcs1.pem"
printf %s "$(cat "$keys/b-lf.pub")" | put var/lib/salt/pki/minion/minion.pub
put etc/salt/pki/minion/minion.pem 400 <"$keys/a-private-pkcs1.pem"
put etc/salt/pki/minion/minion.pub <"$keys/a-no-final-newline.pub"

# 3. The master's copy of web1's key has CRLF line ends.
put etc/salt/pki/master/master.pem 400 <"$keys/b-private-pkcs1.pem"
printf %s "$(cat "$keys/b-lf.pub")" | put etc/salt/pki/master/master.pub
put etc/salt/pki/master/minions/web1 <"$keys/a-crlf.pub"
put etc/salt/pki/master/minions_denied/web1 <"$keys/a-lf.pub"

# 4. Everything beside hiera.yaml was given to root, the eyaml key too.
echo 2021.7.9 | put opt/puppetlabs/server/pe_version
printf '[main]\nserver = 127.0.0.1\n' | put etc/puppetlabs/puppet/puppet.conf
put etc/puppetlabs/puppet/hiera.yaml <<'YAML'
version: 5
hierarchy:
  - name: secrets
    lookup_key: eyaml_lookup_key
    path: secrets.eyaml
    options:
      pkcs7_private_key: /etc/puppetlabs/puppet/keys/private_key.pkcs7.pem
      pkcs7_public_key: /etc/puppetlabs/puppet/keys/public_key.pkcs7.pem
YAML
put etc/puppetlabs/puppet/keys/private_key.pkcs7.pem $key_mode <"$keys/a-private-pkcs1.pem"
put etc/puppetlabs/puppet/keys/public_key.pkcs7.pem <"$keys/a-cert.pem"

# 5. A rule on grains, on a master whose minions are behind a syndic.
printf 'order_masters: True\nexternal_auth:\n  pam:\n    saltdev:\n      - "G@os:Ubuntu": [".*"]\n' | put etc/salt/master
put etc/salt/pki/master/minions/syndic1 <"$fixtures/access/mom/etc/salt/pki/master/minions/syndic1"
for id in syndic1 web1; do
	put "var/cache/salt/master/minions/$id/data.p" 600 <"$fixtures/access/mom/var/cache/salt/master/minions/syndic1/data.p"
done
chmod 700 etc/salt/pki/minion etc/salt/pki/master var/lib/salt/pki/minion

mkdir ../web1
cd ../web1
echo web1 | put etc/hostname
put etc/passwd <../linux/etc/passwd
put etc/group <../linux/etc/group
printf 'master: 127.0.0.1\nid: web1\n' | put etc/salt/minion
put etc/salt/pki/minion/minion.pem 400 <"$keys/a-private-pkcs1.pem"
put etc/salt/pki/minion/minion.pub <"$keys/a-lf.pub"
chmod 700 etc/salt/pki/minion

# The two keys here are the real ones of the report.
mkdir ../windows
cd ../windows
printf 'master: 127.0.0.1\r\nroot_dir: c:\\salt\r\npki_dir: /conf/pki/minion\r\n' | put salt/conf/minion
put salt/conf/pki/minion/minion.pub <"$keys/issue-c-salt-minion.pub"
printf 'master: 127.0.0.1\r\nid: win1\r\n' | put 'ProgramData/Salt Project/Salt/conf/minion'
put 'ProgramData/Salt Project/Salt/conf/pki/minion/minion.pub' <"$keys/issue-programdata-minion.pub"
