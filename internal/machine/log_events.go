package machine

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/text"
)

// parseEvents reads the XML of Windows's events, newest first, as wevtutil prints it.
func parseEvents(output []byte) (entries []LogEntry, err error) {
	const critical, failure = 1, 2
	var log struct {
		Events []struct {
			Level   int `xml:"System>Level"`
			Created struct {
				Time time.Time `xml:"SystemTime,attr"`
			} `xml:"System>TimeCreated"`
			Data []string `xml:"EventData>Data"`
		} `xml:"Event"`
	}
	if err := xml.NewDecoder(text.NewReader(bytes.NewReader(output))).Decode(&log); errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%w: wevtutil printed nothing", ErrNoSystemLog)
	} else if err != nil {
		return nil, fmt.Errorf("the output of wevtutil: %w", err)
	}
	for _, event := range slices.Backward(log.Events) {
		entries = append(entries, LogEntry{
			Time: event.Created.Time, Message: strings.Join(event.Data, " "),
			IsError: event.Level == critical || event.Level == failure,
		})
	}
	return entries, nil
}
