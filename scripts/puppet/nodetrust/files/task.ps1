# Runs `nodetrust doctor` or `nodetrust repair` as a task.
# Each parameter is a variable such as PT_only, which holds text as it is and anything else as JSON.
# Keeps to Windows PowerShell 5.1 and to ASCII.
param([Parameter(Mandatory)] [string] $Command)
$ErrorActionPreference = 'Stop'
$PSNativeCommandUseErrorActionPreference = $false

# The report is passed on as text, because ConvertTo-Json would cut its depth and rewrite its times.
function Exit-Failed([string] $Report, [string] $Kind, [string] $Message) {
    $failure = ConvertTo-Json -Compress @{ kind = "nodetrust/$Kind"; msg = $Message; details = @{} }
    $Report.Substring(0, $Report.Length - 1) + ',"_error":' + $failure + '}'
    exit 1
}

function Exit-WithoutReport([string] $Message) {
    Exit-Failed (ConvertTo-Json -Compress @{ ok = $false; error = @{ message = $Message } }) unknown $Message
}

$flags = @()
foreach ($name in 'only', 'skip', 'fail_on', 'offline', 'live', 'sign_in', 'timeout', 'list', 'fingerprint', 'restart') {
    $value = [Environment]::GetEnvironmentVariable("PT_$name")
    $flag = '--' + $name.Replace('_', '-')
    if (-not $value -or $value -cin 'null', 'false') { continue }
    if ($value -ceq 'true') {
        $flags += $flag
        continue
    }
    $items = if ($value.StartsWith('[')) { ConvertFrom-Json $value } else { $value }
    foreach ($item in $items) {
        # Windows PowerShell would not pass these on as they are.
        if ($item -match '["\\]') { Exit-WithoutReport "$name holds a quote or a backslash, which no valid value has" }
        $flags += "$flag=$item"
    }
}

$planning = $Command -eq 'repair' -and $env:PT__noop -eq 'true'
if ($planning) { $flags += '--check' }

$binary = Get-Command "$env:ProgramW6432\nodetrust\nodetrust.exe", nodetrust -CommandType Application -ErrorAction Ignore |
    Select-Object -First 1
if (-not $binary) { Exit-WithoutReport 'nodetrust is not installed' }

$text = [string](& $binary.Path $Command --json @flags)
$status = $LASTEXITCODE
if ($text -notlike '{*}') { Exit-WithoutReport "nodetrust exited with $status and printed no report" }
$report = ConvertFrom-Json $text

# A plan is what --noop asks for, although --check exits 1 when there is one.
if ($status -eq 0 -or ($planning -and $status -eq 1 -and $report.result.changes)) {
    $text
    exit 0
}
if ($report.error) { Exit-Failed $text unknown $report.error.message }
Exit-Failed $text fault $report.result.verdict
