# Any Salt daemon. Salt's packages and the daemon give these to root or to the configured user.
# $writer is that user unless it is root.
version: 1
rules:
  - {path: $pki_dir, owner: $owners, max_mode: "0775", optional: true}
  - {path: $pki_dir, recurse: true, max_mode: "0775", readable_by: $service, optional: true}
  - {path: $pki_dir/*.pem, type: file, owner: $owners, private: true, optional: true}
  - {path: "$pki_dir/*.pem[.~]*", type: file, private: true, optional: true}
  - {path: $daemon_secrets, type: file, private: true, readable_by: $service, optional: true}
  - {path: $secrets, type: file, private: true, optional: true}
  - {path: $settings, readable_by: $service, optional: true}

  # The daemon writes these, so a repair hands them over, as Salt does.
  - {path: $work_paths, owner: $work_owners, readable_by: $service, optional: true}
  - {path: $work_paths, writable_by: $writer, hand_over: true, optional: true}
  - {path: $log_dir, writable_by: $writer, optional: true, because: the daemon makes its log files there}
  - {path: $pid_files, writable_by: $writer, hand_over: true, optional: true, because: the daemon writes it as it starts}
  - {path: $pid_dir, writable_by: $writer, optional: true, because: the daemon makes its pid file there}
  - {path: $above_pki_dir, readable_by: $writer, optional: true, because: a minion lists each directory above its keys}
  - {path: $cache_trees, recurse: true, readable_by: $writer, hand_over: true, optional: true}
  - {path: $cache_trees, recurse: true, type: directory, writable_by: $writer, hand_over: true, optional: true}
  - {path: $rewritten_trees, recurse: true, type: file, changeable_by: $writer, hand_over: true, optional: true}

  # To decrypt, gpg reads these and starts its agent in the directory.
  - path: $gpg_keydir
    readable_by: $writer
    writable_by: $writer
    hand_over: true
    optional: true
    because: &gpg Salt decrypts with the keys in gpg_keydir
  - {path: $gpg_files, recurse: true, readable_by: $writer, hand_over: true, optional: true, because: *gpg}
