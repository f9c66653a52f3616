package doctor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/valyala/fastjson"

	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/text"
)

// ReadPeers decodes the reports of doctor --json in a file, which may hold one after another.
func ReadPeers(data []byte, file string, now time.Time) ([]inquiry.Peer, error) {
	var peers []inquiry.Peer
	var parser fastjson.Parser
	for decoder := json.NewDecoder(bytes.NewReader(text.Decode(data))); ; {
		var one json.RawMessage
		switch err := decoder.Decode(&one); {
		case errors.Is(err, io.EOF) && len(peers) > 0:
			return peers, nil
		case errors.Is(err, io.EOF):
			return nil, errors.New("it is empty, so the command that should have made the report may have failed")
		case err != nil:
			return nil, fmt.Errorf("%w: %w", errNoReport, err)
		}
		rest, list := CutList(one)
		if countValues(rest) > mostValues {
			return nil, errors.New("it has more values than a report can have")
		}
		value, err := parser.ParseBytes(rest)
		if err != nil {
			return nil, errNoReport // fastjson's error quotes the file, which may hold a secret.
		}
		report, err := ReadReport(value, list)
		if err != nil {
			return nil, err
		}
		if report.Result.Time.IsZero() {
			return nil, fmt.Errorf("the report from %s has no fingerprints, because an older nodetrust made it. "+
				"Update nodetrust there, or give the fingerprint with --fingerprint", report.Host)
		}
		peers = append(peers, inquiry.Peer{
			File: file, Host: report.Host, Age: now.Sub(report.Result.Time), Evidence: report.Result.Evidence,
		})
	}
}

// mostValues keeps fastjson's tree of a report, without its evidence, within 1 GiB.
const mostValues = 4 << 20

// countValues errs on the high side, since it counts within texts too.
func countValues(data []byte) int {
	return bytes.Count(data, []byte(",")) + bytes.Count(data, []byte("[")) + bytes.Count(data, []byte("{"))
}
