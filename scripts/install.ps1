<#
.SYNOPSIS
Installs nodetrust.exe from a release. On any failure, a binary that is already there stays as it is.
.PARAMETER Source
The base URL, or the directory, that holds a release's SHA256SUMS and archives.
.PARAMETER Directory
Where the binary goes. The default is C:\Program Files\nodetrust.
.EXAMPLE
.\install.ps1 \\files\releases\nodetrust\1.2.0
#>
# Keeps to Windows PowerShell 5.1 and to ASCII, since 5.1 reads a file without a BOM as ANSI.
[CmdletBinding()]
param(
    [Parameter(Mandatory, Position = 0)] [string] $Source,
    [ValidateNotNullOrEmpty()] [string] $Directory = "$env:ProgramW6432\nodetrust"
)
Set-StrictMode -Version 2.0
$ErrorActionPreference = 'Stop'
# The progress bar makes a download many times slower in 5.1.
$ProgressPreference = 'SilentlyContinue'

# .NET does not know PowerShell's current directory.
function Get-FullPath([string] $Path) { $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($Path) }

function Get-Platform {
    # A 32-bit PowerShell finds the machine's own processor in the first of these.
    $processor = if ($env:PROCESSOR_ARCHITEW6432) { $env:PROCESSOR_ARCHITEW6432 } else { $env:PROCESSOR_ARCHITECTURE }
    if ($processor -eq 'x86') { throw 'there is no nodetrust for 32-bit Windows' }
    if ($processor -eq 'ARM64') { 'windows_arm64' } else { 'windows_amd64' }
}

# Copies a file of the release into the work directory, and returns the copy's path.
function Get-ReleaseFile([string] $Name, [string] $Work) {
    $copy = [IO.Path]::Combine($Work, $Name)
    try {
        if ($Source -match '^https?://') {
            # Server 2016 does not offer TLS 1.2 unless asked. Zero leaves the choice to a newer system.
            if ([int][Net.ServicePointManager]::SecurityProtocol -ne 0) {
                [Net.ServicePointManager]::SecurityProtocol = [Net.ServicePointManager]::SecurityProtocol -bor 3072
            }
            $reply = Invoke-WebRequest -UseBasicParsing -TimeoutSec 600 -Uri ($Source.TrimEnd('/') + '/' + $Name)
            [IO.File]::WriteAllBytes($copy, $reply.RawContentStream.ToArray())
        } else {
            [IO.File]::Copy([IO.Path]::Combine((Get-FullPath $Source), $Name), $copy)
        }
    } catch {
        throw "could not get $Name from the source: $($_.Exception.Message)"
    }
    $copy
}

# Returns the Name and the Checksum in the one line of SHA256SUMS that is for this platform.
function Select-Archive([string] $List, [string] $Platform) {
    $archives = @(foreach ($line in [IO.File]::ReadAllLines($List)) {
        if ($line -match "^(?<Checksum>[0-9a-f]{64}) [ *](?<Name>nodetrust_[0-9a-z.+~_-]+_$Platform\.zip) *$") { $Matches }
    })
    if ($archives.Count -eq 0) { throw "SHA256SUMS lists no archive for $Platform" }
    if ($archives.Count -gt 1) { throw "SHA256SUMS lists several archives for $Platform; give one release" }
    $archives[0]
}

function Get-Checksum([string] $Path) { (Get-FileHash -Algorithm SHA256 -LiteralPath $Path).Hash.ToLowerInvariant() }

function Expand-Binary([string] $Archive, [string] $To) {
    Add-Type -AssemblyName System.IO.Compression.FileSystem
    $zip = [IO.Compression.ZipFile]::OpenRead($Archive)
    try {
        $entry = $zip.GetEntry('nodetrust.exe')
        if (-not $entry) { throw "$([IO.Path]::GetFileName($Archive)) holds no nodetrust.exe" }
        [IO.Compression.ZipFileExtensions]::ExtractToFile($entry, $To)
    } finally {
        $zip.Dispose()
    }
}

function Move-IntoPlace([string] $New, [string] $Target) {
    if (-not [IO.File]::Exists($Target)) { return [IO.File]::Move($New, $Target) }
    # Windows can rename a program that is running, but cannot delete it.
    $old = "$New.old"
    try {
        [IO.File]::Replace($New, $Target, $old)
    } finally {
        if (-not [IO.File]::Exists($Target)) { [IO.File]::Move($old, $Target) }
    }
}

$platform = Get-Platform
$Directory = Get-FullPath $Directory
$target = [IO.Path]::Combine($Directory, 'nodetrust.exe')

# The work is done beside the target, so that the last step is a rename, and the binary gets that directory's ACL.
$work = [IO.Path]::Combine($Directory, ".nodetrust-install.$([guid]::NewGuid())")
try {
    $null = [IO.Directory]::CreateDirectory($work)
} catch {
    throw "cannot write to $Directory; run this as an administrator, or name another place with -Directory"
}
try {
    $archive = Select-Archive (Get-ReleaseFile SHA256SUMS $work) $platform
    $copy = Get-ReleaseFile $archive.Name $work
    $found = Get-Checksum $copy
    if ($found -ne $archive.Checksum) {
        throw "$($archive.Name) was not installed: its SHA-256 checksum is $found, but SHA256SUMS has $($archive.Checksum)"
    }
    $new = [IO.Path]::Combine($work, 'nodetrust.exe')
    Expand-Binary $copy $new
    if ([IO.File]::Exists($target) -and (Get-Checksum $target) -eq (Get-Checksum $new)) {
        "the binary of $($archive.Name) is already at $target"
    } else {
        Move-IntoPlace $new $target
        "installed the binary of $($archive.Name) at $target"
    }
} finally {
    Remove-Item -LiteralPath $work -Recurse -Force -ErrorAction SilentlyContinue
}
