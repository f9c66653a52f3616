version: "2"
run:
  build-tags: [integration, isolation]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      # Imports point down: commands; doctor, repair and fleet; the public libraries; salt, puppet and conjur; change; machine; finding.
      rules:
        only-main-imports-commands:
          files:
            - "$all"
            - "!${base-path}/main.go"
            - "!$test"
          deny:
            - pkg: github.com/nodetrust/nodetrust/commands
        libraries-stand-below-doctor:
          files:
            - "${base-path}/identity/**"
            - "${base-path}/pki/**"
            - "${base-path}/keys/**"
            - "${base-path}/internal/**"
            - "!**/internal/doctor/**"
            - "!**/internal/repair/**"
            - "!**/internal/fleet/**"
            - "!**/internal/rotate/**"
            - "!**/internal/testrig/**"
            - "!$test"
          deny:
            - pkg: github.com/nodetrust/nodetrust/internal/doctor
            - pkg: github.com/nodetrust/nodetrust/internal/repair
            - pkg: github.com/nodetrust/nodetrust/internal/fleet
        internal-stands-below-the-libraries:
          files:
            - "${base-path}/keys/**"
            - "${base-path}/internal/**"
            - "!**/internal/doctor/**"
            - "!**/internal/repair/**"
            - "!**/internal/fleet/**"
            - "!**/internal/rotate/**"
            - "!**/internal/testrig/**"
            - "!$test"
          deny:
            - pkg: github.com/nodetrust/nodetrust/identity
            - pkg: github.com/nodetrust/nodetrust/pki
        helpers-stand-below-salt-and-puppet:
          files:
            - "${base-path}/keys/**"
            - "${base-path}/internal/**"
            - "!**/internal/doctor/**"
            - "!**/internal/repair/**"
            - "!**/internal/fleet/**"
            - "!**/internal/rotate/**"
            - "!**/internal/testrig/**"
            - "!**/internal/salt/**"
            - "!**/internal/puppet/**"
            - "!$test"
          # How a key's text is compared depends on Salt's version, and on how Python strips it.
          list-mode: lax
          allow:
            - github.com/nodetrust/nodetrust/internal/salt/python
            - github.com/nodetrust/nodetrust/internal/salt/saltversion
          deny:
            - pkg: github.com/nodetrust/nodetrust/internal/salt$
            - pkg: github.com/nodetrust/nodetrust/internal/salt/
            - pkg: github.com/nodetrust/nodetrust/internal/puppet
        salt-knows-no-puppet:
          files:
            - "**/internal/salt/**"
            - "!$test"
          deny:
            - pkg: github.com/nodetrust/nodetrust/internal/puppet
        puppet-knows-no-salt:
          files:
            - "**/internal/puppet/**"
            - "!$test"
          deny:
            - pkg: github.com/nodetrust/nodetrust/internal/salt
        machine-stands-below-change:
          files:
            - "**/internal/machine/**"
            - "**/internal/finding/**"
            - "**/internal/text/**"
            - "!$test"
          deny:
            - pkg: github.com/nodetrust/nodetrust/internal/change
        finding-stands-below-machine:
          files:
            - "**/internal/finding/**"
            - "**/internal/text/**"
            - "!$test"
          deny:
            - pkg: github.com/nodetrust/nodetrust/internal/machine
    errcheck:
      exclude-functions:
        # Closing what was only read loses nothing.
        - (*github.com/nodetrust/nodetrust/internal/machine.Dir).Close
        - (io.ReadCloser).Close
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
