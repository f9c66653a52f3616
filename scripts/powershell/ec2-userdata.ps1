<#
.SYNOPSIS
Gives a new Windows instance its Salt key and its Conjur identity. Safe to run again.
.DESCRIPTION
The image holds nodetrust.exe, the NodeTrust module, this script and the Conjur CA's certificate.
The instance's role may read two SecureString parameters in Systems Manager, so no secret is in
the userdata or its log. Run it as SYSTEM, as ec2-userdata.yaml does: Credential Manager is per
account, and the Puppet service reads SYSTEM's. Install Salt and Puppet after it.
#>
param(
    [Parameter(Mandatory)] [string] $NodeName,
    [Parameter(Mandatory)] [string] $ConjurUrl,
    [Parameter(Mandatory)] [string] $ConjurAccount,
    [string] $ConjurCertFile = (Join-Path $PSScriptRoot 'conjur-ca.pem'),
    [string] $SaltKeyParameter = "/salt/keys/$NodeName",
    [string] $TokenParameter = '/conjur/host-factory-token',
    [string] $OSAccount = 'SYSTEM'
)
$ErrorActionPreference = 'Stop'

function Get-Parameter([string] $Name) {
    ConvertTo-SecureString (Get-SSMParameter -Name $Name -WithDecryption $true).Value -AsPlainText -Force
}

# Exit 1 is an answer and does not throw, so each step is looked at.
filter Confirm-Step {
    $_.findings | ForEach-Object { "$($_.severity) $($_.id): $($_.message) $($_.fix)" }
    if (-not $_.ok) { throw "$($_.command) failed" }
    "$($_.command): changed=$($_.changed)"
}

try {
    Import-Module (Join-Path $PSScriptRoot 'NodeTrust')

    # This comes first: under any other account, --os-account refuses before anything is written.
    Set-NodeTrustConjurSetting -Url $ConjurUrl -Account $ConjurAccount -CertFile $ConjurCertFile -OSAccount $OSAccount | Confirm-Step

    Set-NodeTrustSaltKey -PrivateKey (Get-Parameter $SaltKeyParameter) -Id $NodeName | Confirm-Step

    # An enrolled instance needs no token, which by then may have expired or been deleted.
    $enrol = @{ HostId = $NodeName; OSAccount = $OSAccount }
    if (-not (Get-NodeTrustIdentity -OSAccount $OSAccount).result.found) { $enrol.Token = Get-Parameter $TokenParameter }
    Register-NodeTrustIdentity @enrol | Confirm-Step
} catch {
    [Console]::Error.WriteLine($_.Exception.Message)
    exit 1
}
exit 0
