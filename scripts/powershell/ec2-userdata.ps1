<#
.SYNOPSIS
Gives a Windows instance its Salt key, its Salt master and a Conjur identity that works. Safe to run at every boot.
.DESCRIPTION
The image holds nodetrust.exe, the NodeTrust module, this script and the Conjur CA's certificate.
The instance's role may read two SecureString parameters in Systems Manager, so no secret is in
the userdata or its log. Run it as SYSTEM, as ec2-userdata.yaml does: Credential Manager is per
account, and the Puppet service reads SYSTEM's. Salt and Puppet may be installed before it or after.
#>
param(
    [Parameter(Mandatory)] [string] $NodeName,
    [Parameter(Mandatory)] [string] $ConjurUrl,
    [Parameter(Mandatory)] [string] $ConjurAccount,
    # The default is conjur-ca.pem beside this script.
    [string] $ConjurCertFile,
    [string] $SaltKeyParameter = "/salt/keys/$NodeName",
    [string] $TokenParameter = '/conjur/host-factory-token',
    [string] $OSAccount = 'SYSTEM',
    [string[]] $SaltMaster,
    # The fingerprint that "nodetrust pki locate --role master" prints on the master.
    [string] $SaltMasterFingerprint,
    # How long to go on trying while Conjur is down or failing, and how long to wait for one reply.
    [string] $Wait = '10m',
    [string] $Timeout = '30s',
    # Has the instance repair itself from then on, as "nodetrust timer enable" does.
    [switch] $Timer
)
$ErrorActionPreference = 'Stop'

function Get-Parameter([string] $Name) {
    ConvertTo-SecureString (Get-SSMParameter -Name $Name -WithDecryption $true).Value -AsPlainText -Force
}

function Get-Fault($Report) { $Report.findings | Where-Object { $_.severity -eq 'error' } }

$changed = @{}
filter Confirm-Step {
    $_.findings | ForEach-Object { "$($_.severity) $($_.id): $($_.message) $($_.fix)" }
    if (-not $_.ok) { throw "$($_.command) failed. $(Get-Fault $_ | ForEach-Object { $_.message })" }
    "$($_.command): changed=$($_.changed)"
    if ($_.changed) { $changed[$_.command] = $true }
}

# A key that lies here under another minion id came with the image.
function Test-SaltKeyIsImages {
    try { $dirs = Get-NodeTrustKeyDirectory -Tool salt -Role minion } catch { return $false }
    [bool] ($dirs | Where-Object { $_.active -and $_.fingerprint -and -not "$($_.id).".StartsWith("$NodeName.") })
}

function Initialize-Salt {
    $key = Get-Parameter $SaltKeyParameter
    $settings = @{ Master = $SaltMaster; Fingerprint = $SaltMasterFingerprint; Id = $NodeName }
    # The id changes last, so a run that is cut short still knows the image's key next time. That key goes to a backup.
    if (Test-SaltKeyIsImages) {
        # If the id cannot be changed, this node's key must not end up under the image's.
        $plan = if ($SaltMaster) { Set-NodeTrustSaltSetting @settings -Check } else { Set-NodeTrustSaltKey -PrivateKey $key -Id $NodeName -Force -Check }
        if (Get-Fault $plan) { $plan | Confirm-Step }
        Set-NodeTrustSaltKey -PrivateKey $key -Force | Confirm-Step
    }
    if ($SaltMaster) { Set-NodeTrustSaltSetting @settings | Confirm-Step }
    Set-NodeTrustSaltKey -PrivateKey $key -Id $NodeName | Confirm-Step

    if (($changed['pki seed'] -or $changed['pki configure']) -and (Get-Command Get-Service -ErrorAction Ignore)) {
        Get-Service salt-minion -ErrorAction Ignore | Where-Object { $_.Status -ne 'Stopped' } | Restart-Service
    }
}

function Initialize-Conjur {
    # A migration refuses if there is nothing to move, or two keys to choose from. The enrolment deals with both.
    $migration = Move-NodeTrustIdentity -OSAccount $OSAccount -ErrorAction SilentlyContinue
    "identity migrate: changed=$($migration.changed)"

    # An instance whose key works needs no token, which by then may have expired or been deleted.
    $token = $null
    try { $token = Get-Parameter $TokenParameter } catch { "$TokenParameter could not be read: $($_.Exception.Message)" }
    Register-NodeTrustIdentity -HostId $NodeName -Token $token -Verify -Wait $Wait -Timeout $Timeout -OSAccount $OSAccount |
        Confirm-Step
}

try {
    if ([bool] $SaltMaster -ne [bool] $SaltMasterFingerprint) { throw 'Give -SaltMaster and -SaltMasterFingerprint together.' }
    # Under -File, Windows PowerShell 5.1 has no $PSScriptRoot yet while it works out the parameters' defaults.
    if (-not $ConjurCertFile) { $ConjurCertFile = Join-Path $PSScriptRoot 'conjur-ca.pem' }
    Import-Module (Join-Path $PSScriptRoot 'NodeTrust')

    # This comes first: under any other account, --os-account refuses before anything is written.
    Set-NodeTrustConjurSetting -Url $ConjurUrl -Account $ConjurAccount -CertFile $ConjurCertFile -OSAccount $OSAccount | Confirm-Step
    Initialize-Salt
    # This need not wait for Conjur, which may be down.
    if ($Timer) { Enable-NodeTrustTimer | Confirm-Step }
    Initialize-Conjur
} catch {
    [Console]::Error.WriteLine($_.Exception.Message)
    exit 1
}
exit 0
