package fleet

import (
	"encoding/json"
	"strings"

	"github.com/nodetrust/nodetrust/internal/text"
)

// isBoltsError reports whether the members are the start of the object that Bolt prints when a plan fails.
func isBoltsError(members []member) bool {
	return len(members) > 0 && members[0].key == "kind" && strings.HasPrefix(string(members[0].value), `"bolt/`)
}

// parseFailedPlan reads the details of a plan's failure. One broken host is enough to fail a plan that
// does not catch errors, and Bolt then prints every target's result there.
func (p *parser) parseFailedPlan(failure []member) error {
	answers := p.answers
	_, err := p.decoder.Token()
	for err == nil && p.decoder.More() {
		var key json.Token
		if key, err = p.decoder.Token(); err != nil {
			break
		}
		if key == "result_set" && p.isAt("[") {
			err = p.parseItems()
		} else {
			err = p.decoder.Decode(new(jsonText))
		}
	}
	if err != nil {
		return err
	}
	if p.answers == answers {
		p.emitBoltsError(join(failure))
	}
	_, err = p.decoder.Token()
	return err
}

// emitBoltsError is for a run that Bolt has given up, which leaves the remaining targets out.
func (p *parser) emitBoltsError(object string) {
	var failure struct {
		Message string `json:"msg"`
	}
	if json.Unmarshal([]byte(object), &failure) == nil {
		p.emit(answer{origin: origin{carrier: byBolt}, problem: "Bolt stopped: " + text.Excerpt(failure.Message)})
	}
}
