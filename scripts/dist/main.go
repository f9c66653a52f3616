// Command dist builds the release into dist/: an archive and a bare binary for each platform, a .deb and
// an .rpm for Linux, the install scripts, and their checksums. One commit and Go version give the same bytes.
//
// VERSION and SOURCE_DATE_EPOCH default to what git says. Arguments such as linux/amd64
// limit the platforms.
package main

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	packager = "github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0"
	outDir   = "dist"
	stageDir = "build/stage"
)

// release is one build of the project.
type release struct {
	version string
	date    time.Time
}

func main() {
	log.SetFlags(0)
	platforms := os.Args[1:]
	if len(platforms) == 0 {
		for _, system := range []string{"linux", "windows", "darwin", "freebsd"} {
			platforms = append(platforms, system+"/amd64", system+"/arm64")
		}
	}
	r := describe()
	must(os.RemoveAll(outDir))
	must(os.RemoveAll(stageDir))
	must(os.MkdirAll(outDir, 0o755))
	stage()
	for _, platform := range platforms {
		system, arch, _ := strings.Cut(platform, "/")
		r.build(system, arch)
	}
	for _, script := range []string{"install.sh", "install.ps1"} {
		copyFile(filepath.Join("scripts", script), filepath.Join(outDir, script), 0o755)
	}
	writeChecksums()
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func copyFile(from, to string, mode os.FileMode) {
	data, err := os.ReadFile(from)
	must(err)
	must(os.WriteFile(to, data, mode))
}

func runGo(env []string, args ...string) { run(env, "go", args...) }

func run(env []string, program string, args ...string) {
	command := exec.Command(program, args...)
	command.Env, command.Stderr = append(os.Environ(), env...), os.Stderr
	must(command.Run())
}

// git returns nothing outside a checkout, or where it has no answer.
func git(args ...string) string {
	out, _ := exec.Command("git", args...).Output()
	return strings.TrimSpace(string(out))
}

func describe() release {
	const earliestZipTime = "315532800"
	seconds, err := strconv.ParseInt(cmp.Or(os.Getenv("SOURCE_DATE_EPOCH"), git("log", "-1", "--format=%ct"),
		earliestZipTime), 10, 64)
	must(err)
	date := time.Unix(seconds, 0).UTC()
	// A package's version starts with a digit, and must sort by age.
	untagged := "0.0.0+" + date.Format("20060102150405") + ".g" +
		cmp.Or(git("rev-parse", "--short=12", "HEAD"), "unknown")
	return release{strings.TrimPrefix(cmp.Or(os.Getenv("VERSION"), git("describe", "--tags", "--exact-match"),
		untagged), "v"), date}
}

// stage gathers what every archive holds beside the binary.
func stage() {
	for from, to := range map[string]string{"docs": "docs", "scripts/powershell": "powershell",
		"scripts/puppet": "puppet", "scripts/salt": "salt"} {
		must(os.CopyFS(filepath.Join(stageDir, to), os.DirFS(from)))
	}
	for _, name := range []string{"README.md", "LICENSE"} {
		copyFile(name, filepath.Join(stageDir, name), 0o644)
	}
	must(os.Mkdir(filepath.Join(stageDir, "completions"), 0o755))
	runGo(nil, "run", ".", "man", "--out", filepath.Join(stageDir, "nodetrust.1"))
	for shell, name := range map[string]string{"bash": "nodetrust.bash", "zsh": "_nodetrust", "fish": "nodetrust.fish",
		"powershell": "nodetrust.ps1"} {
		runGo(nil, "run", ".", "completion", shell, "--out", filepath.Join(stageDir, "completions", name))
	}
}

func (r release) build(system, arch string) {
	binary, pack, suffix := filepath.Join(stageDir, "nodetrust"), writeTar, ".tar.gz"
	if system == "windows" {
		binary, pack, suffix = binary+".exe", writeZip, ".zip"
	}
	run([]string{"GOOS=" + system, "GOARCH=" + arch}, "sh", "scripts/build.sh", binary, r.version)
	entries, err := gather(stageDir, r.date)
	must(err)
	name := fmt.Sprintf("nodetrust_%s_%s_%s", r.version, system, arch)
	must(writeArchive(filepath.Join(outDir, name+suffix), entries, pack))
	if system == "linux" {
		env := []string{"VERSION=" + packageVersion(r.version), "ARCH=" + arch,
			fmt.Sprint("SOURCE_DATE_EPOCH=", r.date.Unix())}
		for _, format := range []string{"deb", "rpm"} {
			runGo(env, "run", packager, "package", "--config", "scripts/dist/nfpm.yaml", "--packager", format,
				"--target", filepath.Join(outDir, name+"."+format))
		}
	}
	// The Salt formula and the Puppet class install the bare binary, by its checksum.
	must(os.Rename(binary, filepath.Join(outDir, name+filepath.Ext(binary))))
}

func writeChecksums() {
	files, err := os.ReadDir(outDir)
	must(err)
	var sums []byte
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(outDir, file.Name()))
		must(err)
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(data), file.Name())
	}
	must(os.WriteFile(filepath.Join(outDir, "SHA256SUMS"), sums, 0o644))
	fmt.Print(string(sums))
}
