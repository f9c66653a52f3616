package fleet_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestAStrayFilesValuesAreNotRepeated(t *testing.T) {
	web1 := encode(examine(t, minion("web1", "hub", "hub")))
	for _, stray := range []string{
		`{"password": "hunter2"}`,
		`["hunter2"]`,
		`{"db": {"value": "hunter2"}}`,
		`{"job": {"command": "mysql -phunter2", "host": "hunter2"}}`,
		`[{"target": "hunter2"}]`,
		`{"task": {"stdout": "hunter2", "retcode": 0}}`,
		`{"login": {"stderr": "hunter2"}, "reply": {"error": {"message": "hunter2"}}}`,
		`{"items": [{"target": "db1", "status": "success", "value": {"stdout": "hunter2"}}]}`,
		`{"nested": "{\"return\": \"hunter2\"}"}`,
	} {
		if summary := encode(merge(t, stray, web1)); strings.Contains(summary, "hunter2") {
			t.Errorf("%s gives %s", stray, summary)
		}
		if _, err := collect(stray); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%s alone gives %v", stray, err)
		}
	}
}
