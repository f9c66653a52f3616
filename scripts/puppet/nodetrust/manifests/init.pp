# @summary Says where the nodetrust binary is. Install it with its package, before the resources that use it.
#
# @param binary The program's full path.
class nodetrust (
  String[1] $binary = $facts['os']['family'] ? {
    'windows' => 'C:/Program Files/nodetrust/nodetrust.exe',
    'FreeBSD' => '/usr/local/bin/nodetrust',
    'Darwin'  => '/usr/local/bin/nodetrust',
    default   => '/usr/bin/nodetrust',
  },
) {}
