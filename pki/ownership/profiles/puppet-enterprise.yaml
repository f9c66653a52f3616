# A Puppet Enterprise server, on top of puppet.yaml. It sets this itself on every run,
# so any other owner for the global hiera.yaml starts a fight.
version: 1
rules:
  - {path: $hiera_config, owner: $root, group: $root_group, mode: "0644", optional: true}
