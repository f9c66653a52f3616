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
          & 'C:\Program Files\nodetrust\ec2-userdata.ps1' -NodeName 'web1' -ConjurUrl 'https://conjur.example.com' -ConjurAccount 'acme'
          exit $LASTEXITCODE
