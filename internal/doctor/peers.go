package doctor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/valyala/fastjson"

	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/text"
)

// jsonStart finds a line on which an object begins, or an array of objects.
var jsonStart = regexp.MustCompile(`(?:^|[\r\n])[ \t\x{FEFF}]*((?:\[\s*)?\{\s*")`)

// ReadPeers decodes the reports of doctor --json in a file, one after another or in arrays.
// It passes over lines of text around them, such as an SSH banner.
func ReadPeers(data []byte, file string, now time.Time) (peers []inquiry.Peer, err error) {
	data = text.Decode(data)
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("it is empty, so the command that should have made the report may have failed")
	}
	for start := jsonStart.FindSubmatchIndex(data); start != nil; start = jsonStart.FindSubmatchIndex(data) {
		data = data[start[2]:]
		decoder := json.NewDecoder(bytes.NewReader(data))
		isArray := data[0] == '['
		if isArray {
			_, _ = decoder.Token() // It is the bracket.
		}
		for isFirst := true; isFirst || isArray && decoder.More(); isFirst = false {
			peer, err := readPeer(decoder, now)
			if err != nil {
				return nil, err
			}
			peer.File = file
			peers = append(peers, peer)
		}
		if isArray {
			if _, err := decoder.Token(); err != nil {
				return nil, errBrokenJSON
			}
		}
		data = data[decoder.InputOffset():]
	}
	if len(peers) == 0 {
		return nil, errNoReport
	}
	return peers, nil
}

// errBrokenJSON stands for the decoders' errors, which quote the file. That may hold a secret.
var errBrokenJSON = fmt.Errorf("%w: its JSON is broken or cut short", errNoReport)

func readPeer(decoder *json.Decoder, now time.Time) (peer inquiry.Peer, err error) {
	var one json.RawMessage
	if decoder.Decode(&one) != nil {
		return peer, errBrokenJSON
	}
	rest, list := CutList(one)
	if countValues(rest) > mostValues {
		return peer, errors.New("it has more values than a report can have")
	}
	value, err := fastjson.ParseBytes(rest)
	if err != nil {
		return peer, errBrokenJSON
	}
	report, err := ReadReport(value, list)
	if err == nil && report.Result.Time.IsZero() {
		err = fmt.Errorf("the report from %s has no fingerprints, because an older nodetrust made it. "+
			"Update nodetrust there, or give the fingerprint with --fingerprint", report.Host)
	}
	return inquiry.Peer{Host: report.Host, Age: now.Sub(report.Result.Time), Evidence: report.Result.Evidence}, err
}

// mostValues keeps fastjson's tree of a report, without its evidence, within 1 GiB.
const mostValues = 4 << 20

// countValues errs on the high side, since it counts within texts too.
func countValues(data []byte) int {
	return bytes.Count(data, []byte(",")) + bytes.Count(data, []byte("[")) + bytes.Count(data, []byte("{"))
}
