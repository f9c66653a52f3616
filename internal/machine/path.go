package machine

import (
	"path"
	"slices"
	"strings"
)

// OS is an operating system. Its methods work on paths by that system's rules,
// whichever system nodetrust runs on, and never touch a disk.
type OS string

// The systems.
const (
	Linux   OS = "linux"
	Windows OS = "windows"
	Darwin  OS = "darwin"
	FreeBSD OS = "freebsd"
)

// Systems lists the systems that a disk can be named as.
var Systems = []OS{Linux, Windows, Darwin, FreeBSD}

// IsWindows reports whether paths have drives and backslashes, and ignore case.
func (o OS) IsWindows() bool { return o == Windows }

// Separator stands between the names of a path.
func (o OS) Separator() string {
	if o.IsWindows() {
		return `\`
	}
	return "/"
}

// Volume returns the drive ("C:") or share (`\\host\share`) that p starts with, if any.
func (o OS) Volume(p string) string {
	volume, _ := o.cut(p)
	return volume
}

// cut splits p into its volume and the rest, which it writes with forward slashes.
func (o OS) cut(p string) (volume, rest string) {
	if !o.IsWindows() {
		return "", p
	}
	p = strings.TrimPrefix(strings.ReplaceAll(p, `\`, "/"), "//?/")
	if len(p) >= 2 && p[1] == ':' {
		return p[:2], p[2:]
	}
	if share, ok := strings.CutPrefix(p, "//"); ok {
		if parts := strings.SplitN(share+"/", "/", 3); len(parts) == 3 && parts[0] != "" && parts[1] != "" {
			return `\\` + parts[0] + `\` + parts[1], "/" + parts[2]
		}
	}
	return "", p
}

// IsAbs reports whether p names one place whatever the working directory and drive.
func (o OS) IsAbs(p string) bool {
	volume, rest := o.cut(p)
	return strings.HasPrefix(rest, "/") && (volume != "" || !o.IsWindows())
}

// Clean is path.Clean with this system's separator.
func (o OS) Clean(p string) string {
	volume, rest := o.cut(p)
	return volume + strings.ReplaceAll(path.Clean(rest), "/", o.Separator())
}

// Join joins and cleans.
func (o OS) Join(first string, more ...string) string {
	volume, rest := o.cut(first)
	return o.Clean(volume + path.Join(append([]string{rest}, more...)...))
}

// From returns p if it is absolute, and otherwise p as seen from dir.
func (o OS) From(dir, p string) string {
	switch volume, rest := o.cut(p); {
	case volume != "":
		return o.Clean(p)
	case strings.HasPrefix(rest, "/"):
		return o.Clean(o.Volume(dir) + p)
	}
	return o.Join(dir, p)
}

// Dir is all of p but its last name.
func (o OS) Dir(p string) string {
	volume, rest := o.cut(p)
	if rest = path.Clean(rest); volume == "" && strings.HasPrefix(rest, "/") {
		return o.Clean(path.Dir(rest)) // the usual case, which makes no new string
	}
	return o.Join(p, "..")
}

// Base is the last name of p.
func (o OS) Base(p string) string {
	_, rest := o.cut(p)
	return path.Base(rest)
}

// PathKey returns one spelling for all the spellings of p, for use as a map key.
func (o OS) PathKey(p string) string {
	if o.IsWindows() {
		return strings.ToLower(o.Clean(p))
	}
	return o.Clean(p)
}

// SamePath reports whether a and b are two spellings of one path.
func (o OS) SamePath(a, b string) bool { return o.PathKey(a) == o.PathKey(b) }

// Within reports whether p is dir or lies below it.
func (o OS) Within(dir, p string) bool {
	prefix := strings.TrimSuffix(o.PathKey(dir), o.Separator()) + o.Separator()
	return strings.HasPrefix(o.PathKey(p)+o.Separator(), prefix)
}

// Names splits p into the names after its volume. It keeps "..", whose meaning depends on links.
func (o OS) Names(p string) []string {
	_, rest := o.cut(p)
	return slices.DeleteFunc(strings.Split(rest, "/"), func(name string) bool { return name == "" || name == "." })
}

// top is the root directory of p's volume.
func (o OS) top(p string) string { return o.Volume(p) + o.Separator() }
