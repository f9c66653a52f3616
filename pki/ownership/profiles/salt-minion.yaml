# Salt's packages and the daemon give these to root or to the configured user.
version: 1
rules:
  - {path: $pki_dir, owner: $owners, max_mode: "0775", optional: true}
  - {path: $pki_dir, recurse: true, max_mode: "0775", readable_by: $service, optional: true}
  - {path: $pki_dir/*.pem, type: file, owner: $owners, private: true, optional: true}
  - {path: $settings, readable_by: $service, optional: true}
  # The daemon writes these, so a repair hands them over, as Salt does, and does not just let it read.
  - {path: $work_dirs, owner: $work_owners, readable_by: $service, optional: true}
