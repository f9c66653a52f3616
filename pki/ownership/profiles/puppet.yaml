# Any node with Puppet. Packages and Puppet itself give these directories modes from 0750
# to 0771, and give them to root or to the service account, so all of those are allowed.
# $server is the account of Puppet Server, of another reader of the keys such as PuppetDB, or of an agent that is not root.
version: 1
rules:
  - {path: $ssl_dirs, owner: $owners, max_mode: "0775", optional: true}
  - {path: $ssl_public_files, owner: $owners, max_mode: "0664", readable_by: $server, optional: true}
  - {path: $ssl_secrets, owner: $owners, private: true, readable_by: $server, optional: true}
  - {path: $other_private_keys, type: file, private: true, optional: true}

  - {path: $ca_dir, recurse: true, max_mode: "0775", readable_by: $server, optional: true}
  - {path: $ca_keys, owner: $owners, private: true, optional: true}
  - {path: $server_inputs, readable_by: $server, optional: true}
  - {path: $server_key, private: true, readable_by: $server, optional: true}
  - path: $first_written
    writable_by: $server
    hand_over: true
    optional: true
    because: the server has no certificate yet, and makes its files there as it starts

  # A CA replaces a file by a new one that it gives the same owner and group, so write access is not enough.
  - {path: $ca_written, writable_by: $server, hand_over: true, optional: true}
  - {path: $ca_replaced, replaceable_by: $server, hand_over: true, optional: true}
  - path: $crl_copy
    replaceable_by: $server
    hand_over: true
    optional: true
    because: &crl until the server can copy the CA's CRL there, a node that is revoked keeps getting catalogs
  - {path: $crl_copy_dir, writable_by: $server, hand_over: true, optional: true, because: *crl}

  # Only a server must have the keys that hiera.yaml names.
  - {path: $eyaml_private_keys, owner: $owners, private: true, readable_by: $server}
  - {path: $eyaml_public_keys, owner: $owners, max_mode: "0775", readable_by: $server}
