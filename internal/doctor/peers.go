package doctor

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/text"
)

// jsonStart finds a line on which an object begins, or an array of objects.
var jsonStart = regexp.MustCompile(`(?:^|[\r\n])[ \t\x{FEFF}]*((?:\[\s*)?\{\s*")`)

// ReadPeers decodes the reports of doctor --json in a file, one after another or in arrays.
// It passes over lines of text around them, such as an SSH banner.
func ReadPeers(data []byte, now time.Time) (peers []inquiry.Peer, err error) {
	rest := string(text.Decode(data))
	if strings.TrimSpace(rest) == "" {
		return nil, errors.New("it is empty, so the command that should have made the report may have failed")
	}
	for {
		start := jsonStart.FindStringSubmatchIndex(rest)
		if start == nil {
			break
		}
		value, after, isSound := CutJSON(rest[start[2]:])
		if !isSound {
			return nil, fmt.Errorf("%w: its JSON is broken or cut short", errNoReport)
		}
		reports := slices.Values([]gjson.Result{value})
		if value.IsArray() {
			reports = value.Values()
		}
		for report := range reports {
			peer, err := readPeer(report, now)
			if err != nil {
				return nil, err
			}
			peers = append(peers, peer)
		}
		rest = after
	}
	if len(peers) == 0 {
		return nil, errNoReport
	}
	return peers, nil
}

func readPeer(value gjson.Result, now time.Time) (inquiry.Peer, error) {
	report, err := ReadReport(value)
	if err == nil && report.Result.Time.IsZero() {
		err = fmt.Errorf("the report from %s has no fingerprints, because an older nodetrust made it. "+
			"Update nodetrust there, or give the fingerprint with --fingerprint", report.Host)
	}
	return inquiry.Peer{Host: report.Host, Age: now.Sub(report.Result.Time), Evidence: report.Result.Evidence}, err
}
