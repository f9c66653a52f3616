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

# A time is a TimeSpan, a number of seconds, or text such as 5m.
function ConvertTo-Duration($Value) {
    if ($Value -is [timespan]) { return "$([long] $Value.TotalMilliseconds)ms" }
    if ("$Value" -match '^[0-9.]+\z') { return "${Value}s" }
    "$Value"
}

# Only PowerShell knows ~ and its own drives, such as Temp:. Any other path stays as it is, since it may be a disk's.
function ConvertTo-SystemPath([string] $Path) {
    if ($Path -notmatch '^(~($|[\\/])|\w{2,}:)') { return $Path }
    $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($Path)
}

# Turns the parameters that were given into flags: -OSAccount becomes --os-account.
function ConvertTo-Flag([System.Collections.IDictionary] $Given, [string[]] $Except) {
    $noFlags = @($Except) + 'ArgumentList' + [System.Management.Automation.Cmdlet]::CommonParameters +
        [System.Management.Automation.Cmdlet]::OptionalCommonParameters
    foreach ($name in $Given.Keys) {
        if ($name -in $noFlags) { continue }
        $flag = '--' + ($name -creplace '(?<=.)([A-Z][a-z])', '-$1').ToLowerInvariant()
        if ($Given[$name] -is [switch]) {
            if ($Given[$name]) { $flag }
        } elseif ($name -in 'Timeout', 'Wait', 'Every') {
            "$flag=$(ConvertTo-Duration $Given[$name])"
        } elseif ($name -in 'Store', 'FailOn', 'Tool', 'Role') {
            "$flag=$($Given[$name].ToLowerInvariant())"
        } elseif ($name -in 'Root', 'Peer', 'CertFile', 'MasterPub', 'From') {
            foreach ($value in @($Given[$name])) { "$flag=$(ConvertTo-SystemPath $value)" }
        } else {
            foreach ($value in @($Given[$name])) { "$flag=$value" }
        }
    }
    if ($Given.ContainsKey('ArgumentList')) { $Given['ArgumentList'] }
}

# Runs the program, and returns the report of an exit 0 or 1. Any other exit throws.
function Invoke-Program([string[]] $Words, [securestring] $Secret) {
    $start = New-Object System.Diagnostics.ProcessStartInfo (Find-NodeTrust), (ConvertTo-CommandLine (@('--json') + $Words))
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

# A module does not see the preference variables of the script that calls it, so they are copied into the calling function.
function Copy-Preference([System.Management.Automation.PSCmdlet] $Cmdlet, [string[]] $Names) {
    foreach ($name in $Names) {
        if ($Cmdlet.MyInvocation.BoundParameters.ContainsKey($name)) { continue }
        Set-Variable "${name}Preference" $Cmdlet.GetVariableValue("${name}Preference") -Scope 1 -WhatIf:$false -Confirm:$false
    }
}

# Runs a command that changes the machine, unless the caller declines. Under -WhatIf it runs with --check.
function Invoke-IfConfirmed([System.Management.Automation.PSCmdlet] $Cmdlet, [string[]] $Words, [securestring] $Secret) {
    Copy-Preference $Cmdlet WhatIf, Confirm
    if ('--check' -cin $Words -or $Cmdlet.ShouldProcess([Environment]::MachineName, "nodetrust $Words")) {
        Invoke-Program $Words $Secret
    } elseif ($WhatIfPreference) {
        $dryRun = New-Object System.Collections.Generic.List[string] (, $Words)
        $dryRun.Insert([array]::IndexOf($Words + '--', '--'), '--check')
        Invoke-Program $dryRun $Secret | Add-Member -NotePropertyName what_if -NotePropertyValue $true -PassThru
    }
}

# Invoke-IfConfirmed, with an error record after the report if the change was refused or left an error.
function Invoke-Change([System.Management.Automation.PSCmdlet] $Cmdlet, [string[]] $Words, [securestring] $Secret) {
    $report = Invoke-IfConfirmed $Cmdlet $Words $Secret
    if (-not $report) { return }
    $report
    # The exit 1 of a dry run is an answer.
    if ($report.ok -or '--check' -cin $Words -or $report.PSObject.Properties['what_if']) { return }
    $faults = @($report.findings | Where-Object { $_.severity -eq 'error' })
    if (-not $faults) { $faults = @($report.findings) }
    $reasons = $faults | ForEach-Object { "$($_.message.TrimEnd('.')). $(if ($_.fix) { "Fix: $($_.fix)" })".Trim() }
    $failure = New-Object System.InvalidOperationException "nodetrust $($report.command) did not succeed: $($reasons -join "`n")"
    $id = @($faults | ForEach-Object { $_.id }) + 'NodeTrustExit1' | Select-Object -First 1
    Copy-Preference $Cmdlet ErrorAction
    $Cmdlet.WriteError((New-Object System.Management.Automation.ErrorRecord $failure, $id, 'InvalidOperation', $report))
}

# The commands that change the machine. Flags may stand between their words.
$writers = '(^| )(repair|undo|timer .*(enable|disable)|key .*(generate|normalize)|ownership .*fix|' +
    'pki .*(seed|configure|trust|reconcile|accept|prune|renew|rotate|follow|reset)|' +
    'identity .*(configure|store|enroll|migrate|rotate|delete))( |$)'

<#
.SYNOPSIS
Runs any nodetrust command and returns its JSON report as an object.
.DESCRIPTION
Exits 0 and 1 are answers: read the report's ok. Exits 2 and 3 throw, with the report as the
error's TargetObject. A secret goes to standard input as UTF-8, and never to the command line.
Under -WhatIf, a command that would change the machine returns its plan.
.EXAMPLE
(Invoke-NodeTrust key, compare, $stored, $sent).result.differences
#>
function Invoke-NodeTrust {
    [CmdletBinding(SupportsShouldProcess)]
    param(
        [Parameter(Mandatory, Position = 0)] [AllowEmptyString()] [string[]] $ArgumentList,
        [securestring] $Secret
    )
    if (($ArgumentList -replace '\s', '_') -join ' ' -cmatch $writers) {
        Invoke-IfConfirmed $PSCmdlet $ArgumentList $Secret
    } else {
        Invoke-Program $ArgumentList $Secret
    }
}

<#
.SYNOPSIS
Runs every read-only check that fits this machine (nodetrust doctor).
#>
function Test-NodeTrust {
    [CmdletBinding()]
    param(
        [string[]] $Only, [string[]] $Skip, [ValidateSet('error', 'warning')] [string] $FailOn, [string[]] $ArgumentList,
        [string] $Root, [switch] $Offline, [switch] $Live, [switch] $SignIn, [string[]] $Peer, $Timeout, [switch] $AsSystem
    )
    Invoke-Program (@('doctor') + @(ConvertTo-Flag $PSBoundParameters))
}

<#
.SYNOPSIS
Fixes every problem whose fix is certain (nodetrust repair).
#>
function Repair-NodeTrust {
    [CmdletBinding(SupportsShouldProcess)]
    param(
        [string[]] $Only, [string[]] $Skip, [string[]] $Fingerprint, [switch] $Restart, [switch] $Check, [string[]] $ArgumentList,
        [string] $Root, [switch] $Offline, [switch] $Live, [switch] $SignIn, [string[]] $Peer, $Timeout, [switch] $AsSystem,
        $Wait, [switch] $Unattended
    )
    Invoke-Change $PSCmdlet (@('repair') + @(ConvertTo-Flag $PSBoundParameters))
}

<#
.SYNOPSIS
Has this machine repair itself, from a scheduled task of LocalSystem (nodetrust timer enable).
#>
function Enable-NodeTrustTimer {
    [CmdletBinding(SupportsShouldProcess)]
    param($Every, [switch] $Force, [switch] $Check, [string[]] $ArgumentList, [string] $Root)
    Invoke-Change $PSCmdlet (@('timer', 'enable') + @(ConvertTo-Flag $PSBoundParameters))
}

<#
.SYNOPSIS
Removes that task (nodetrust timer disable).
#>
function Disable-NodeTrustTimer {
    [CmdletBinding(SupportsShouldProcess)]
    param([switch] $Check, [string[]] $ArgumentList, [string] $Root)
    Invoke-Change $PSCmdlet (@('timer', 'disable') + @(ConvertTo-Flag $PSBoundParameters))
}

<#
.SYNOPSIS
Says whether the task is there, and what it last did (nodetrust timer status).
#>
function Get-NodeTrustTimer {
    [CmdletBinding()]
    param([string[]] $ArgumentList, [string] $Root)
    (Invoke-Program (@('timer', 'status') + @(ConvertTo-Flag $PSBoundParameters))).result
}

<#
.SYNOPSIS
Lists the repairs that have changed this machine, or with -All the runs of every command (nodetrust history).
#>
function Get-NodeTrustRepair {
    [CmdletBinding()]
    param(
        [string] $Root, [string[]] $ArgumentList, [switch] $All
    )
    (Invoke-Program (@('history') + @(ConvertTo-Flag $PSBoundParameters -Except All))).result.runs |
        Where-Object { $All -or $_.command -eq 'repair' }
}

<#
.SYNOPSIS
Undoes a repair, the last one by default, or each that is piped in from Get-NodeTrustRepair (nodetrust undo).
#>
function Undo-NodeTrustRepair {
    [CmdletBinding(SupportsShouldProcess)]
    param(
        [Parameter(ValueFromPipelineByPropertyName)] [string] $Run,
        [switch] $Force, [switch] $Check, [string[]] $ArgumentList, [string] $Root, [switch] $AsSystem
    )
    process {
        $which = @(if ($PSBoundParameters.ContainsKey('Run')) { '--', $Run })
        Invoke-Change $PSCmdlet (@('undo') + @(ConvertTo-Flag $PSBoundParameters -Except Run) + $which)
    }
}

<#
.SYNOPSIS
Lists the key directories of Salt and Puppet, and which of them are in use (nodetrust pki locate).
#>
function Get-NodeTrustKeyDirectory {
    [CmdletBinding()]
    param(
        [string] $Tool, [string] $Role, [string] $ConfigDir, [string[]] $ArgumentList, [string] $Root
    )
    (Invoke-Program (@('pki', 'locate') + @(ConvertTo-Flag $PSBoundParameters))).result.dirs
}

<#
.SYNOPSIS
Installs a Salt minion's private key where the service will read it (nodetrust pki seed).
#>
function Set-NodeTrustSaltKey {
    [CmdletBinding(SupportsShouldProcess)]
    param(
        [Parameter(Mandatory)] [securestring] $PrivateKey,
        [string] $Id, [string] $ConfigDir, [string] $PkiDir, [switch] $Force, [switch] $Check, [string[]] $ArgumentList,
        [string] $Root
    )
    Invoke-Change $PSCmdlet (@('pki', 'seed', '--key-file=-') + @(ConvertTo-Flag $PSBoundParameters -Except PrivateKey)) $PrivateKey
}

<#
.SYNOPSIS
Tells a Salt minion its master, and the fingerprint of that master's key (nodetrust pki configure).
#>
function Set-NodeTrustSaltSetting {
    [CmdletBinding(SupportsShouldProcess)]
    param(
        [Parameter(Mandatory)] [string[]] $Master, [Parameter(Mandatory)] [string] $Fingerprint,
        [string] $Id, [string] $ConfigDir, [switch] $Check, [string[]] $ArgumentList, [string] $Root,
        [string] $MasterPub
    )
    Invoke-Change $PSCmdlet (@('pki', 'configure') + @(ConvertTo-Flag $PSBoundParameters))
}

<#
.SYNOPSIS
Installs the Salt master's public key, if it has that fingerprint (nodetrust pki trust).
Without -MasterPub it takes the key from the master, by a sign-in.
#>
function Set-NodeTrustSaltMaster {
    [CmdletBinding(SupportsShouldProcess)]
    param(
        [string] $MasterPub, [Parameter(Mandatory)] [string] $Fingerprint,
        [string] $ConfigDir, [switch] $Check, [string[]] $ArgumentList, [string] $Root, $Timeout
    )
    Invoke-Change $PSCmdlet (@('pki', 'trust') + @(ConvertTo-Flag $PSBoundParameters))
}

<#
.SYNOPSIS
On a Salt master or Puppet CA, lets in the keys or requests that have these ids and fingerprints (nodetrust pki accept).
#>
function Approve-NodeTrustKey {
    [CmdletBinding(SupportsShouldProcess)]
    param(
        [string] $Id, [string] $Fingerprint, [string] $From, [string[]] $Peer, [string] $Tool, $Timeout,
        [string] $ConfigDir, [switch] $Check, [string[]] $ArgumentList, [string] $Root
    )
    Invoke-Change $PSCmdlet (@('pki', 'accept') + @(ConvertTo-Flag $PSBoundParameters))
}

<#
.SYNOPSIS
On a Puppet CA, signs hosts' certificates again, with the same keys and extensions (nodetrust pki renew).
#>
function Update-NodeTrustCertificate {
    [CmdletBinding(SupportsShouldProcess)]
    param(
        [string[]] $Certname, [switch] $Server, [switch] $Expiring, [string] $ExpiresIn, [string] $DnsAltNames,
        [string] $ValidFor, [string] $ConfigDir, [switch] $Check, [string[]] $ArgumentList, [string] $Root
    )
    Invoke-Change $PSCmdlet (@('pki', 'renew') + @(ConvertTo-Flag $PSBoundParameters))
}

<#
.SYNOPSIS
On a Salt master or Puppet CA, moves dead minions' keys or expired certificates to backups (nodetrust pki prune).
#>
function Remove-NodeTrustDeadNode {
    [CmdletBinding(SupportsShouldProcess)]
    param(
        [string] $UnseenFor, [string] $Tool, $Timeout, [switch] $Force,
        [string] $ConfigDir, [switch] $Check, [string[]] $ArgumentList, [string] $Root
    )
    Invoke-Change $PSCmdlet (@('pki', 'prune') + @(ConvertTo-Flag $PSBoundParameters))
}

<#
.SYNOPSIS
Says whether this account has a Conjur identity, and under which name. It never returns the key (nodetrust identity find).
#>
function Get-NodeTrustIdentity {
    [CmdletBinding()]
    param(
        [string] $Url, [string] $OSAccount, [string[]] $ArgumentList,
        [string] $Root, [ValidateSet('wincred', 'netrc')] [string] $Store, [switch] $AsSystem
    )
    Invoke-Program (@('identity', 'find') + @(ConvertTo-Flag $PSBoundParameters))
}

<#
.SYNOPSIS
Says what each Conjur client would find. It asks no server (nodetrust identity check).
#>
function Test-NodeTrustIdentity {
    [CmdletBinding()]
    param(
        [string] $Url, [string[]] $Client, [string] $OSAccount, [string[]] $ArgumentList,
        [string] $Root, [ValidateSet('wincred', 'netrc')] [string] $Store, [switch] $AsSystem
    )
    Invoke-Program (@('identity', 'check') + @(ConvertTo-Flag $PSBoundParameters))
}

<#
.SYNOPSIS
Asks Conjur whether it accepts the stored key (nodetrust identity verify).
#>
function Confirm-NodeTrustIdentity {
    [CmdletBinding()]
    param(
        [string] $Url, [string] $Account, [string] $CertFile, [string] $Name, [string] $OSAccount, [string[]] $ArgumentList,
        [string] $Root, [ValidateSet('wincred', 'netrc')] [string] $Store, [switch] $AsSystem, $Timeout
    )
    Invoke-Program (@('identity', 'verify') + @(ConvertTo-Flag $PSBoundParameters))
}

<#
.SYNOPSIS
Stores a Conjur login and API key under the name that the clients find (nodetrust identity store).
#>
function Set-NodeTrustIdentity {
    [CmdletBinding(SupportsShouldProcess)]
    param(
        [Parameter(Mandatory)] [pscredential] $Credential,
        [string] $Url, [string[]] $Client, [string] $OSAccount, [switch] $Force, [switch] $Check, [string[]] $ArgumentList,
        [string] $Root, [ValidateSet('wincred', 'netrc')] [string] $Store, [switch] $AsSystem
    )
    $words = 'identity', 'store', "--login=$($Credential.UserName)", '--key-file=-'
    Invoke-Change $PSCmdlet ($words + @(ConvertTo-Flag $PSBoundParameters -Except Credential)) $Credential.Password
}

<#
.SYNOPSIS
Copies a misnamed or wrongly encoded identity to where the clients find it (nodetrust identity migrate).
#>
function Move-NodeTrustIdentity {
    [CmdletBinding(SupportsShouldProcess)]
    param(
        [string] $Url, [string] $Name, [string[]] $Client, [string] $OSAccount, [switch] $Force, [switch] $Check,
        [string[]] $ArgumentList, [string] $Root, [ValidateSet('wincred', 'netrc')] [string] $Store, [switch] $AsSystem
    )
    Invoke-Change $PSCmdlet (@('identity', 'migrate') + @(ConvertTo-Flag $PSBoundParameters))
}

<#
.SYNOPSIS
Redeems a host factory token, only if there is no identity yet or, with -Verify, none that works (nodetrust identity enroll).
#>
function Register-NodeTrustIdentity {
    [CmdletBinding(SupportsShouldProcess)]
    param(
        [Parameter(Mandatory)] [string] $HostId, [securestring] $Token,
        [string] $Url, [string] $Account, [string] $CertFile, [string[]] $Client, [string] $OSAccount,
        [switch] $Force, [switch] $Check, [string[]] $ArgumentList,
        [string] $Root, [ValidateSet('wincred', 'netrc')] [string] $Store, [switch] $AsSystem,
        [switch] $Verify, $Wait, $Timeout
    )
    Invoke-Change $PSCmdlet (@('identity', 'enroll', '--token-file=-') + @(ConvertTo-Flag $PSBoundParameters -Except Token)) $Token
}

<#
.SYNOPSIS
Writes the Conjur settings that the clients read (nodetrust identity configure).
#>
function Set-NodeTrustConjurSetting {
    [CmdletBinding(SupportsShouldProcess)]
    param(
        [Parameter(Mandatory)] [string] $Url, [Parameter(Mandatory)] [string] $Account,
        [string] $CertFile, [string[]] $Client, [string] $OSAccount, [switch] $Check, [string[]] $ArgumentList,
        [string] $Root, [ValidateSet('wincred', 'netrc')] [string] $Store, [switch] $AsSystem
    )
    Invoke-Change $PSCmdlet (@('identity', 'configure') + @(ConvertTo-Flag $PSBoundParameters))
}
