package saltjob

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestReturnsAreReadWhateverSaltPrintsAroundThem(t *testing.T) {
	const returns = "{\n    \"web1\": true\n}\n{\n    \"web2\": \"Minion did not return. [No response]\"\n}\n"
	for _, printed := range []string{
		returns, "jid: 20270101\n" + returns, "Executing job with jid 1\n------\n\n" + returns + "\nSummary\n",
	} {
		isSilent := map[string]bool{}
		readReturns(strings.NewReader(printed), func(id string, r Return) { isSilent[id] = r.IsSilence() })
		if diff := cmp.Diff(map[string]bool{"web1": false, "web2": true}, isSilent); diff != "" {
			t.Errorf("from %q (-want +got):\n%s", printed, diff)
		}
	}
	const refusal = "No minions matched the target."
	if count, rest := readReturns(strings.NewReader(refusal+"\n"), nil); count != 0 || rest != refusal {
		t.Errorf("a refusal gives %d returns and %q", count, rest)
	}
}
