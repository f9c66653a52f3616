name: nodetrust
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: admin
maintainer: The nodetrust authors
description: Finds and repairs broken machine identity on Salt, Puppet and Conjur nodes
license: MIT
rpm:
  buildhost: localhost
scripts:
  preremove: scripts/dist/preremove.sh
contents:
  - {src: build/stage/nodetrust, dst: /usr/bin/nodetrust, file_info: {mode: 0755}}
  - {src: build/stage/nodetrust.1, dst: /usr/share/man/man1/nodetrust.1, file_info: &plain {mode: 0644}}
  - {src: build/stage/completions/nodetrust.bash, dst: /usr/share/bash-completion/completions/nodetrust, file_info: *plain}
  - {src: build/stage/completions/nodetrust.fish, dst: /usr/share/fish/vendor_completions.d/nodetrust.fish, file_info: *plain}
  - {src: build/stage/completions/_nodetrust, dst: /usr/share/zsh/vendor-completions/_nodetrust, packager: deb, file_info: *plain}
  - {src: build/stage/completions/_nodetrust, dst: /usr/share/zsh/site-functions/_nodetrust, packager: rpm, file_info: *plain}
  - {src: build/stage/docs/*.md, dst: /usr/share/doc/nodetrust/, file_info: *plain}
  - {src: build/stage/LICENSE, dst: /usr/share/doc/nodetrust/copyright, file_info: *plain}
