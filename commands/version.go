package commands

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/urfave/cli/v2"
)

// version is set by the linker in a release build.
var version string

func versionCommand() *cli.Command {
	return &cli.Command{
		Name:  "version",
		Usage: "Print the version of nodetrust",
		Description: describe(
			"Prints the release, the Go version and the platform. --version does the same.",
			example{"Print the version", "nodetrust --version"},
		),
		Action: action(func(*call) (outcome, error) {
			r := versionResult{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
			if build, ok := debug.ReadBuildInfo(); ok {
				r.Version = cmp.Or(version, build.Main.Version)
			}
			return outcome{result: r}, nil
		}),
	}
}

type versionResult struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (r versionResult) print(p *printer) {
	p.line("nodetrust %s (%s, %s)", r.Version, r.Go, r.Platform)
}
