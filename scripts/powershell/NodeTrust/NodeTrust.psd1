@{
    RootModule           = 'NodeTrust.psm1'
    ModuleVersion        = '1.1.0'
    GUID                 = '5d0c7b0e-6f43-4b1c-9a57-1c2f8e4d93a6'
    Author               = 'The nodetrust authors'
    Description          = 'Calls nodetrust and returns its reports as objects.'
    PowerShellVersion    = '5.1'
    CompatiblePSEditions = @('Desktop', 'Core')
    FunctionsToExport    = @(
        'Invoke-NodeTrust', 'Test-NodeTrust', 'Repair-NodeTrust', 'Get-NodeTrustRepair', 'Undo-NodeTrustRepair',
        'Enable-NodeTrustTimer', 'Disable-NodeTrustTimer', 'Get-NodeTrustTimer',
        'Get-NodeTrustKeyDirectory', 'Set-NodeTrustSaltKey', 'Set-NodeTrustSaltMaster', 'Set-NodeTrustSaltSetting',
        'Approve-NodeTrustKey', 'Update-NodeTrustCertificate', 'Remove-NodeTrustDeadNode',
        'Get-NodeTrustIdentity', 'Set-NodeTrustIdentity', 'Register-NodeTrustIdentity', 'Set-NodeTrustConjurSetting',
        'Test-NodeTrustIdentity', 'Confirm-NodeTrustIdentity', 'Move-NodeTrustIdentity'
    )
    CmdletsToExport      = @()
    VariablesToExport    = @()
    AliasesToExport      = @()
}
