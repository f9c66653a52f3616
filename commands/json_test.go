package commands

import "testing"

func TestJSONIsEscapedToASCII(t *testing.T) {
	for plain, want := range map[string]string{
		`{"a":"<b>"}`:             `{"a":"<b>"}`,
		"\"caf\u00e9 \x7f\"":      `"caf\u00e9 \u007f"`,
		"\"\U0001F511 and more\"": `"\ud83d\udd11 and more"`,
	} {
		if got := string(escapeToASCII([]byte(plain))); got != want {
			t.Errorf("%q gives %s, want %s", plain, got, want)
		}
	}
}
