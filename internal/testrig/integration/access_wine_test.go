//go:build integration

package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

// An operator on Windows examines copies of two masters' disks, and saves the export as Windows PowerShell's > does.
func TestAccessUnderWine(t *testing.T) {
	wine := testrig.NewWine(t)
	onZ := func(path string) string { return "Z:" + strings.ReplaceAll(path, "/", `\`) }
	export := wine.Nodetrust("", "access", "export", "--root", onZ(machinetest.Fixture("access/syndic")),
		"--salt-version", "3004").Exits(0)
	saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().
		String(strings.ReplaceAll(export.Stdout, "\n", "\r\n"))
	machinetest.Must(t, err)
	dir := t.TempDir()
	machinetest.Must(t, os.WriteFile(filepath.Join(dir, "syndic1.json"), []byte(saved), 0o600))
	wine.Nodetrust("", "access", "check", "--root", onZ(machinetest.Fixture("access/mom")), "--salt-version", "3004",
		"--json",
		"--eauth", "pam", "--user", "saltdev", "--target", "ce1", "--syndic-export", onZ(dir)+`\*.json`, "test.ping").
		Exits(1).Has("result.syndics.0.outside.0", "ce1")
}
