//go:build integration

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// powerShell runs a script file in dir, with the module loaded. Its nodetrust works on
// the disk dir/disk, and logs each command line to dir/calls.
func powerShell(t *testing.T, dir, script string) testrig.Result {
	t.Helper()
	machinetest.Write(t, dir, machinetest.Files{
		"disk/etc/os-release": "",
		"script.ps1":          "Import-Module '" + testrig.Checkout("scripts/powershell/NodeTrust") + "'\n" + script,
		"bin/nodetrust": fmt.Sprintf("#!/bin/sh\necho \"$*\" >>'%s/calls'\n[ \"$1\" = __complete ] || set -- --root "+
			"'%[1]s/disk' \"$@\"\nexec '%s' \"$@\"\n",
			dir, testrig.Binary(t)),
	})
	machinetest.Must(t, os.Chmod(filepath.Join(dir, "bin/nodetrust"), 0o755))
	program, err := exec.LookPath("pwsh")
	if err != nil {
		program = testrig.Checkout("build/powershell/bin/pwsh")
	}
	command := exec.Command(program, "-NoProfile", "-NonInteractive", "-File", "script.ps1")
	command.Dir = dir
	command.Env = []string{
		"PATH=" + dir + "/bin:/usr/bin:/bin", "HOME=" + dir, "NO_COLOR=1", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1",
		"POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off", "DOTNET_CLI_TELEMETRY_OPTOUT=1",
	}
	return testrig.Run(t, command)
}

func TestTheModuleAvoidsPowerShellsTraps(t *testing.T) {
	dir := machinetest.Disk(t,
		machinetest.Files{`it's "a b"\`: keyFixture(t, "a-lf.pub"), "b.pub": keyFixture(t, "b-lf.pub")})
	powerShell(t, dir, `
		$ErrorActionPreference = 'Stop'
		$PSNativeCommandUseErrorActionPreference = $true
		$PSNativeCommandArgumentPassing = 'Legacy'
		$OutputEncoding = [Text.Encoding]::ASCII
		$url = 'https://conjur.example.test:8443'
		"odd name: " + (Invoke-NodeTrust key, fingerprint, 'it''s "a b"\').result.files[0].fingerprint
		"no: " + (Invoke-NodeTrust key, compare, 'it''s "a b"\', b.pub).exit_code
		try { Invoke-NodeTrust key, fingerprint, missing } catch { "threw: $($_.TargetObject.exit_code)" }
		try { Invoke-NodeTrust pki, audit, --certname, "$unset", --list } catch { "threw: $_" }
		$credential = [pscredential]::new('host/web1', (ConvertTo-SecureString '1inventedkey' -AsPlainText -Force))
		"changed: " + ((1, 2 |
			ForEach-Object { (Set-NodeTrustIdentity -Credential $credential -Url $url).changed }) -join ' ')
		"login: " + (Get-NodeTrustIdentity -Url $url).result.login
		"doctor: " + (Test-NodeTrust -Only salt, puppet).result.status
	`).Exits(0).Says("odd name: "+saltFingerprintA, "no: 1", "threw: 3",
		"exited with 2: the value of --certname is empty",
		"changed: True False", "login: host/web1", "doctor: passed")
	if after := machinetest.Snapshot(t, dir); strings.Contains(after["calls"], "1inventedkey") ||
		!strings.Contains(after["disk/etc/conjur.identity"], "password 1inventedkey\n") {
		t.Errorf("the calls were %s, and the netrc is %q", after["calls"], after["disk/etc/conjur.identity"])
	}
	if result := powerShell(t, dir, "Get-NodeTrustKeyDirectory -Role nonsense; 'went on'").
		Exits(1); strings.Contains(result.Stdout, "went on") {
		t.Errorf("exit 2 did not end the script: %s", result)
	}
}

func TestTheBinarySurvivesPowerShellsTraps(t *testing.T) {
	powerShell(t, t.TempDir(), `
		$at = '--url', 'https://conjur.example.test'
		foreach ($encoding in 'UTF8', 'Unicode') {
			$OutputEncoding = [Text.Encoding]::$encoding
			"key$encoding" | nodetrust identity store @at --login host/a --key-file - --force -q
			"read back: [$(nodetrust identity find @at --field key)]"
		}
		ConvertTo-SecureString x -AsPlainText -Force | nodetrust identity store @at --login host/a --key-file - 2>$null
		"secure string: $LASTEXITCODE"
		nodetrust pki seed --id $unset --force 2>$null
		"unset: $LASTEXITCODE"
		"merged: " + (nodetrust identity find --url https://other.example.test --json 2>&1 | ConvertFrom-Json).ok
		nodetrust completion powershell | Out-String | Invoke-Expression
		"completes: " + ('nodetrust pki rec', 'nodetrust pki audit --tool ' |
			ForEach-Object { (TabExpansion2 $_).CompletionMatches.CompletionText })
	`).Exits(0).Says("[keyUTF8]", "[keyUnicode]", "secure string: 2", "unset: 2", "merged: False",
		"completes: reconcile salt puppet")
}

func TestPowerShellReadsBackAQuotedWord(t *testing.T) {
	var script, want string
	for _, word := range []string{"web1", `C:\Salt Project\`, "it's ‘q’", "$(exit 9);`n", "@wheel", "a,b", "-a.b",
		"1kb", "0x10", "\ufeffa\x1b\"$b”"} {
		script += "[Convert]::ToHexString([Text.Encoding]::UTF8.GetBytes((& { $args[0] } " +
			shell.PowerShell.Quote(word) + ")))\n"
		want += fmt.Sprintf("%X\n", word)
	}
	powerShell(t, t.TempDir(), script).Exits(0).Says(want)
}

func TestTheModuleBehavesLikeOne(t *testing.T) {
	server := conjurtest.New(t)
	netrc := "machine " + strings.TrimPrefix(server.URL, "https://") + " login host/web1 password " +
		server.Rotate("host/web1") + "\n"
	dir := machinetest.Disk(t, machinetest.Files{
		"a.pem": keyFixture(t, "a-private-pkcs1.pem"), "b.pem": keyFixture(t, "b-private-pkcs1.pem"),
		"other/etc/conjur.identity": netrc, "ca.pem": server.Certificate,
		"what-if.ps1": `$WhatIfPreference = $true; (Set-NodeTrustSaltKey $args[0] -Root other).changed`,
		"stop.ps1":    `$ErrorActionPreference = 'Stop'; $null = Set-NodeTrustSaltKey $args[0] -Root other`,
	})
	powerShell(t, dir, `
		$env:NODETRUST = '`+testrig.Binary(t)+`'
		$a, $b = 'a.pem', 'b.pem' | ForEach-Object { ConvertTo-SecureString (Get-Content -Raw $_) -AsPlainText -Force }
		"plan: " + (Set-NodeTrustSaltKey $a -Root other -WhatIf).result.changes[-1].path
		"preference: " + (& ./what-if.ps1 $a)
		$null = Invoke-NodeTrust pki, --root, other, seed, --key-file, a.pem -WhatIf
		"reads: " + (Invoke-NodeTrust key, fingerprint, a.pem -WhatIf).ok
		try { Set-NodeTrustSaltKey $a -Root other -Confirm } catch { "asks: $_" }
		"untouched: " + -not (Test-Path other/etc/salt)
		"dry run: " + (Set-NodeTrustSaltKey $a -Root other -Check -ErrorAction Stop).exit_code
		$null = Set-NodeTrustSaltKey $a -Root other -Confirm:$false
		$report = Set-NodeTrustSaltKey $b -Root other -ErrorVariable refusal -ErrorAction SilentlyContinue
		"refused: $? $($report.ok) $($refusal.FullyQualifiedErrorId) $($refusal.TargetObject.exit_code)"
		try { $null = Set-NodeTrustSaltKey $b -Root other -ErrorAction Stop } catch { "stops: $_" }
		try { & ./stop.ps1 $b } catch { 'stops a script' }

		$null = Set-NodeTrustConjurSetting `+server.URL+` acme ca.pem -Root other -Store netrc
		"check: " + (Test-NodeTrustIdentity -Root other -Store netrc).ok
		"repair: " + (Repair-NodeTrust -Root other -Only identity -Timeout 5).result.run
		"runs: " + @(Get-NodeTrustRepair -Root other -All).Count
		"no match: " + @(@() | Undo-NodeTrustRepair -Root other).Count
		"undo plan: " + (Undo-NodeTrustRepair 3 -Root other -Check).exit_code
		"undo: " + (Get-NodeTrustRepair -Root other | Undo-NodeTrustRepair -Root other).changed
		$null = New-PSDrive Image FileSystem (Convert-Path other)
		"drive: " + (Test-NodeTrustIdentity -Root Image:/ -Store NetRC).exit_code
		"migrate: " + (Move-NodeTrustIdentity -Root other).changed
		"verify: " + (Confirm-NodeTrustIdentity -Root other -Timeout ([timespan]'0:1')).result.reply
	`).Exits(0).Says("What if:", "plan: /etc/salt/pki/minion/minion.pub", "preference: False", "reads: True",
		"asks: ", "NonInteractive", "untouched: True", "dry run: 1",
		"refused: False False change.refused,Set-NodeTrustSaltKey 1", "stops: nodetrust pki seed did not succeed",
		"stops a script", "check: False", "repair: 3", "runs: 3", "no match: 0", "undo plan: 1", "undo: True",
		"drive: 1", "migrate: True", "verify: accepted")
}

func TestTheModuleLooksAfterAMasterAndACA(t *testing.T) {
	dir := machinetest.Disk(t,
		machinetest.Files{"disk/etc/salt/pki/master/minions_pre/web1": keyFixture(t, "a-lf.pub")})
	machinetest.Must(t, os.CopyFS(dir+"/disk/etc/puppetlabs/puppetserver/ca",
		os.DirFS(machinetest.Fixture("puppet/cadir/healthy"))))
	powerShell(t, dir, `
		"plan: " + (Approve-NodeTrustKey web1 `+saltFingerprintA+` -WhatIf).changed
		"accept: " + (Approve-NodeTrustKey web1 `+saltFingerprintA+`).changed
		"prune: " + (Remove-NodeTrustDeadNode -UnseenFor 30d).result.hosts[0].status
		"renew: " + (Update-NodeTrustCertificate node1.example.test -DnsAltNames shop).changed
	`).Exits(0).Says("plan: False", "accept: True", "prune: no-evidence", "renew: True")
}

// PowerShell 5.1 does not run here, so its own parser cannot be asked. This looks for what 7 added.
func TestTheScriptsKeepToPowerShell5(t *testing.T) {
	powerShell(t, t.TempDir(), `
		$newer = 'QuestionMark', 'QuestionQuestion', 'QuestionQuestionEquals', 'QuestionDot', 'QuestionLBracket',
			'AndAnd', 'OrOr', 'Clean'
		$module = '`+testrig.Checkout("scripts/powershell")+`'
		foreach ($file in Get-ChildItem -Recurse $module -Include *.ps1, *.psm1, *.psd1) {
			$tokens = $null; $errors = $null
			$null = [Management.Automation.Language.Parser]::ParseFile($file, [ref]$tokens, [ref]$errors)
			$odd = @($tokens | Where-Object { $_.Kind -in $newer -or
				$_.Text -match '[^\x00-\x7f]|^-AsHashtable|^\$Is(Windows|Linux)' })
			"$($file.Name): $($errors.Count + $odd.Count)"
		}`).Exits(0).Says("NodeTrust.psm1: 0", "NodeTrust.psd1: 0", "ec2-userdata.ps1: 0")
}
