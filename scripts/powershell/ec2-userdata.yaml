# Userdata for EC2Launch v2. A plain <powershell> block may run as the local administrator,
# whose Credential Manager the Puppet service cannot see.
version: 1.1
tasks:
  - task: executeScript
    inputs:
      - frequency: always
        type: powershell
        runAs: localSystem
        content: |-
          $settings = @{
              NodeName              = 'web1'
              ConjurUrl             = 'https://conjur.example.com'
              ConjurAccount         = 'acme'
              SaltMaster            = 'salt.example.com'
              SaltMasterFingerprint = 'FINGERPRINT'
          }
          # A script that is missing, or that does not start, sets no exit code of its own.
          try {
              & 'C:\Program Files\nodetrust\ec2-userdata.ps1' @settings
          } catch {
              [Console]::Error.WriteLine($_.Exception.Message)
              exit 1
          }
          exit $LASTEXITCODE
