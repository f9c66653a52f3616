# @summary A Salt minion's pair, in the directory that its service reads.
#
# @example
#   nodetrust::salt_key { 'web1':
#     private_key => Sensitive(lookup('salt_minion_key')),
#     notify      => Service['salt-minion'],
#   }
#
# @param private_key The RSA private key as PEM.
# @param id The minion id to cache, or false to leave the id alone.
# @param config_dir The minion's settings, if not in the usual place.
# @param force Replace another pair that is there, which then goes to a backup.
define nodetrust::salt_key (
  Sensitive[String[1]]               $private_key,
  Variant[String[1], Boolean[false]] $id         = $title,
  Optional[String[1]]                $config_dir = undef,
  Boolean                            $force      = false,
) {
  nodetrust::run { "pki seed ${title}":
    arguments => ['pki', 'seed', '--key-file=-'] + nodetrust::flags({ 'id' => $id, 'config-dir' => $config_dir, 'force' => $force }),
    secret    => $private_key,
  }
}
