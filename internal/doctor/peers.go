package doctor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/text"
)

// ReadPeers decodes the reports of doctor --json in a file, which may hold one after another.
func ReadPeers(data []byte, file string, now time.Time) ([]inquiry.Peer, error) {
	var peers []inquiry.Peer
	for decoder := json.NewDecoder(bytes.NewReader(text.Decode(data))); ; {
		var report Report
		switch err := decoder.Decode(&report); {
		case errors.Is(err, io.EOF) && len(peers) > 0:
			return peers, nil
		case errors.Is(err, io.EOF):
			return nil, errors.New("it is empty, so the command that should have made the report may have failed")
		case err != nil:
			return nil, fmt.Errorf("it is not the output of nodetrust doctor --json: %w", err)
		}
		if err := checkPeerReport(report); err != nil {
			return nil, err
		}
		peers = append(peers, inquiry.Peer{
			File: file, Host: report.Host, Age: now.Sub(report.Result.Time), Evidence: report.Result.Evidence,
		})
	}
}

func checkPeerReport(report Report) error {
	switch {
	case report.Schema > finding.Schema:
		return fmt.Errorf("the report has schema %d, which needs a newer nodetrust", report.Schema)
	case report.Command != "doctor":
		return errors.New("it is not the output of nodetrust doctor --json")
	case report.Result.Status == "" && report.Error != nil:
		return fmt.Errorf("doctor failed on %s: %s", report.Host, report.Error.Message)
	case report.Result.Time.IsZero():
		return fmt.Errorf("the report from %s has no fingerprints, because an older nodetrust made it. Update "+
			"nodetrust there, or give the fingerprint with --fingerprint", report.Host)
	}
	return nil
}
