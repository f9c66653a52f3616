package text

import "strings"

// Excerpt is the start of the first line of what another machine sent.
func Excerpt(sent string) string {
	const most = 200
	line, _, _ := strings.Cut(strings.TrimSpace(ToLF(sent)), "\n")
	if len(line) > most {
		return strings.ToValidUTF8(line[:most], "") + "..."
	}
	return line
}
