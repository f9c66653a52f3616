# Keeps to Windows PowerShell 5.1 and to ASCII, since 5.1 reads a file without a BOM as ANSI.
Set-StrictMode -Version 2.0

function Find-NodeTrust {
    $candidates = @($env:NODETRUST, (Join-Path $PSScriptRoot 'nodetrust.exe'))
    if (-not $env:NODETRUST) {
        $candidates += @(Get-Command nodetrust -CommandType Application -ErrorAction SilentlyContinue | ForEach-Object { $_.Path })
    }
    foreach ($path in $candidates) {
        if ($path -and (Test-Path -LiteralPath $path -PathType Leaf)) { return (Convert-Path -LiteralPath $path) }
    }
    throw 'nodetrust was not found: put it on the PATH or beside this module, or name it in $env:NODETRUST'
}

# PowerShell's own calls drop empty arguments and inner quotes, and turn a final backslash
# into a quote. So each argument is quoted here, by the rules of CommandLineToArgvW.
function ConvertTo-CommandLine([string[]] $Words) {
    ($Words | ForEach-Object { '"' + ($_ -replace '(\\*)"', '$1$1\"' -replace '(\\+)\z', '$1$1') + '"' }) -join ' '
}

# Turns the parameters that were given into flags: -OSAccount becomes --os-account.
function ConvertTo-Flag([System.Collections.IDictionary] $Given, [string[]] $Names) {
    foreach ($name in $Names) {
        if (-not $Given.ContainsKey($name)) { continue }
        $flag = '--' + ($name -creplace '(?<=.)([A-Z][a-z])', '-$1').ToLowerInvariant()
        if ($Given[$name] -is [switch]) {
            if ($Given[$name]) { $flag }
        } else {
            foreach ($value in @($Given[$name])) { "$flag=$value" }
        }
    }
    if ($Given.ContainsKey('ArgumentList')) { $Given['ArgumentList'] }
}

<#
.SYNOPSIS
Runs any nodetrust command and returns its JSON report as an object.
.DESCRIPTION
Exits 0 and 1 are answers: read the report's ok. Exits 2 and 3 throw, with the report as the
error's TargetObject. A secret goes to standard input as UTF-8, and never to the command line.
.EXAMPLE
(Invoke-NodeTrust key, compare, $stored, $sent).result.differences
#>
function Invoke-NodeTrust {
    [CmdletBinding()]
    param(
        [Parameter(Mandatory, Position = 0)] [AllowEmptyString()] [string[]] $ArgumentList,
        [securestring] $Secret
    )
    $start = New-Object System.Diagnostics.ProcessStartInfo (Find-NodeTrust), (ConvertTo-CommandLine (@('--json') + $ArgumentList))
    $start.WorkingDirectory = (Get-Location -PSProvider FileSystem).ProviderPath
    $start.UseShellExecute = $false
    $start.CreateNoWindow = $true
    $start.RedirectStandardInput = $start.RedirectStandardOutput = $start.RedirectStandardError = $true
    $process = [System.Diagnostics.Process]::Start($start)
    try {
        $stdout = $process.StandardOutput.ReadToEndAsync()
        $stderr = $process.StandardError.ReadToEndAsync()
        try {
            if ($Secret) {
                $bytes = [System.Text.Encoding]::UTF8.GetBytes((New-Object System.Net.NetworkCredential '', $Secret).Password)
                $process.StandardInput.BaseStream.Write($bytes, 0, $bytes.Length)
            }
            $process.StandardInput.Close()
        } catch [System.IO.IOException] {
            Write-Debug 'nodetrust ended without needing its input'
        }
        $process.WaitForExit()
        $code = $process.ExitCode
    } finally {
        $process.Dispose()
    }
    $report = $null
    if ($stdout.Result.StartsWith('{')) {
        $report = $stdout.Result | ConvertFrom-Json | Add-Member -NotePropertyName exit_code -NotePropertyValue $code -PassThru
    }
    if ($report -and $code -in 0, 1) { return $report }
    $message = if ($report -and $report.PSObject.Properties['error']) { $report.error.message } else { "no report. $($stderr.Result)" }
    # Unlike ThrowTerminatingError, throw ends a script whatever its $ErrorActionPreference.
    $failure = New-Object System.InvalidOperationException "nodetrust exited with ${code}: $message"
    throw (New-Object System.Management.Automation.ErrorRecord $failure, "NodeTrustExit$code", 'NotSpecified', $report)
}

<#
.SYNOPSIS
Runs every read-only check that fits this machine (nodetrust doctor).
#>
function Test-NodeTrust {
    [CmdletBinding()]
    param([string[]] $Only, [string[]] $Skip, [ValidateSet('error', 'warning')] [string] $FailOn, [string[]] $ArgumentList)
    Invoke-NodeTrust (@('doctor') + @(ConvertTo-Flag $PSBoundParameters Only, Skip, FailOn))
}

<#
.SYNOPSIS
Lists the key directories of Salt and Puppet, and which of them are in use (nodetrust pki locate).
#>
function Get-NodeTrustKeyDirectory {
    [CmdletBinding()]
    param([string] $Tool, [string] $Role, [string] $ConfigDir, [string[]] $ArgumentList)
    (Invoke-NodeTrust (@('pki', 'locate') + @(ConvertTo-Flag $PSBoundParameters Tool, Role, ConfigDir))).result.dirs
}

<#
.SYNOPSIS
Installs a Salt minion's private key where the service will read it (nodetrust pki seed).
#>
function Set-NodeTrustSaltKey {
    [CmdletBinding()]
    param(
        [Parameter(Mandatory)] [securestring] $PrivateKey,
        [string] $Id, [string] $ConfigDir, [string] $PkiDir, [switch] $Force, [switch] $Check, [string[]] $ArgumentList
    )
    Invoke-NodeTrust (@('pki', 'seed', '--key-file=-') + @(ConvertTo-Flag $PSBoundParameters Id, ConfigDir, PkiDir, Force, Check)) -Secret $PrivateKey
}

<#
.SYNOPSIS
Installs the Salt master's public key, if it has that fingerprint (nodetrust pki trust).
#>
function Set-NodeTrustSaltMaster {
    [CmdletBinding()]
    param(
        [Parameter(Mandatory)] [string] $MasterPub, [Parameter(Mandatory)] [string] $Fingerprint,
        [string] $ConfigDir, [switch] $Check, [string[]] $ArgumentList
    )
    Invoke-NodeTrust (@('pki', 'trust') + @(ConvertTo-Flag $PSBoundParameters MasterPub, Fingerprint, ConfigDir, Check))
}

<#
.SYNOPSIS
Says whether this account has a Conjur identity, and under which name. It never returns the key (nodetrust identity find).
#>
function Get-NodeTrustIdentity {
    [CmdletBinding()]
    param([string] $Url, [string] $OSAccount, [string[]] $ArgumentList)
    Invoke-NodeTrust (@('identity', 'find') + @(ConvertTo-Flag $PSBoundParameters Url, OSAccount))
}

<#
.SYNOPSIS
Stores a Conjur login and API key under the name that the clients find (nodetrust identity store).
#>
function Set-NodeTrustIdentity {
    [CmdletBinding()]
    param(
        [Parameter(Mandatory)] [pscredential] $Credential,
        [string] $Url, [string[]] $Client, [string] $OSAccount, [switch] $Force, [switch] $Check, [string[]] $ArgumentList
    )
    $flags = @(ConvertTo-Flag $PSBoundParameters Url, Client, OSAccount, Force, Check)
    Invoke-NodeTrust (@('identity', 'store', "--login=$($Credential.UserName)", '--key-file=-') + $flags) -Secret $Credential.Password
}

<#
.SYNOPSIS
Redeems a host factory token, only if there is no identity yet (nodetrust identity enroll).
#>
function Register-NodeTrustIdentity {
    [CmdletBinding()]
    param(
        [Parameter(Mandatory)] [string] $HostId, [securestring] $Token,
        [string] $Url, [string] $Account, [string] $CertFile, [string[]] $Client, [string] $OSAccount,
        [switch] $Force, [switch] $Check, [string[]] $ArgumentList
    )
    $flags = @(ConvertTo-Flag $PSBoundParameters HostId, Url, Account, CertFile, Client, OSAccount, Force, Check)
    Invoke-NodeTrust (@('identity', 'enroll', '--token-file=-') + $flags) -Secret $Token
}

<#
.SYNOPSIS
Writes the Conjur settings that the clients read (nodetrust identity configure).
#>
function Set-NodeTrustConjurSetting {
    [CmdletBinding()]
    param(
        [Parameter(Mandatory)] [string] $Url, [Parameter(Mandatory)] [string] $Account,
        [string] $CertFile, [string[]] $Client, [string] $OSAccount, [switch] $Check, [string[]] $ArgumentList
    )
    Invoke-NodeTrust (@('identity', 'configure') + @(ConvertTo-Flag $PSBoundParameters Url, Account, CertFile, Client, OSAccount, Check))
}
