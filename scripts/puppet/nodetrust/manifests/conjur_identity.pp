# @summary A Conjur host identity, with the settings that its clients read.
#
# Give a host factory token or an API key. A token is redeemed only while there is no
# identity, so it may expire afterwards. Each run then authenticates, and fails if the key is
# rejected or is another host's. A server that is down fails nothing.
#
# @example
#   nodetrust::conjur_identity { 'web/node-01':
#     url     => 'https://conjur.example.com',
#     account => 'acme',
#     token   => Sensitive(lookup('conjur_token')),
#   }
#
# @param url The appliance.
# @param account The Conjur account.
# @param host_id The host's id, without "host/".
# @param token A host factory token.
# @param api_key The host's API key.
# @param cert_file The CA certificates to trust.
# @param clients The clients that must find it, as for --client.
# @param netrc The netrc file, if not the default.
# @param os_account Refuse unless Puppet runs as this account, such as SYSTEM.
# @param verify Redeem the token again for a key that is rejected or is another host's. The run then needs the server.
define nodetrust::conjur_identity (
  String[1]                      $url,
  String[1]                      $account,
  String[1]                      $host_id    = $title,
  Optional[Sensitive[String[1]]] $token      = undef,
  Optional[Sensitive[String[1]]] $api_key    = undef,
  Optional[String[1]]            $cert_file  = undef,
  Array[String[1]]               $clients    = [],
  Optional[String[1]]            $netrc      = undef,
  Optional[String[1]]            $os_account = undef,
  Boolean                        $verify     = false,
) {
  if ($token == undef) == ($api_key == undef) {
    fail("Nodetrust::Conjur_identity[${title}] takes one of token and api_key")
  }
  $flags = nodetrust::flags({
    'url' => $url, 'account' => $account, 'cert-file' => $cert_file,
    'client' => $clients, 'netrc' => $netrc, 'os-account' => $os_account,
  })
  $save = $token ? {
    undef   => ['identity', 'store', "--login=host/${host_id}", '--key-file=-'],
    default => ['identity', 'enroll', "--host-id=${host_id}", '--token-file=-'] + nodetrust::flags({ 'verify' => $verify }),
  }

  nodetrust::run { "identity configure ${title}":
    arguments => ['identity', 'configure'] + $flags,
  }
  -> nodetrust::run { "identity ${title}":
    arguments => $save + $flags,
    secret    => $token.lest || { $api_key },
  }
}
