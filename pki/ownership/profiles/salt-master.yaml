# A Salt master, on top of salt.yaml.
version: 1
rules:
  - {path: $key_store, recurse: true, readable_by: $service, optional: true}
  # A key file that root put there does no harm, but its directory must take new ones.
  - {path: $key_dirs, writable_by: $writer, hand_over: true, optional: true}
  - {path: $cluster_secret, changeable_by: $writer, hand_over: true, optional: true}
  - {path: $cache_dir/.dfn, readable_by: $writer, changeable_by: $writer, hand_over: true, optional: true}
  - {path: $own_client_key, readable_by: $writer, hand_over: true, optional: true}
  - path: $minion_drop_ins
    readable_by: $service
    optional: true
    because: the master loads the minion's drop-ins too

  # The autosign and autoreject files, and those of autosign_grains_dir.
  - {path: $key_lists, readable_by: $service, optional: true}
  - {path: $key_lists, ignored_with: "0002", optional: true}
  - {path: $unshared_key_lists, ignored_with: "0020", optional: true}

  # What the salt command opens for a user of publisher_acl. It wants to list every directory down to the cache.
  - path: $cache_dir_and_parents
    readable_by: $publisher
    optional: true
    because: &publisher publisher_acl lets that account run the salt command, which needs this
  - {path: $publisher_key, readable_by: $publisher, optional: true, because: *publisher}
  - {path: $publisher_dirs, enterable_by: $publisher, optional: true, because: *publisher}
  - {path: $event_socket, connectable_by: $publisher, optional: true, because: *publisher}
