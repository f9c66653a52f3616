package yamldoc_test

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/text/yamldoc"
)

func TestGetMergedPrefersTheNearestMapping(t *testing.T) {
	top, err := yamldoc.Parse("test", []byte(`
first: &first {a: first, b: first, <<: {c: nested}}
second: &second {b: second, c: second, ":d": second}
own: {<<: [*first, *second], a: replaced, a: own}
`))
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{"a": "own", "b": "first", "c": "nested", "d": "second", "e": ""} {
		if got := yamldoc.Text(yamldoc.GetMerged(yamldoc.Get(top, "own"), key, ":"+key)); got != want {
			t.Errorf("%s is %q, want %q", key, got, want)
		}
	}
}
