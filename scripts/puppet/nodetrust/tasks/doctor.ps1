# Bolt keeps a module's layout on the target for a task that names files.
& (Join-Path $PSScriptRoot '../files/task.ps1') doctor
exit $LASTEXITCODE
