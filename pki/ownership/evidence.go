package ownership

import (
	"errors"
	"io"
	"os"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text/limit"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/catalog"
	"github.com/nodetrust/nodetrust/pki/ownership/internal/runs"
)

// readOwn goes on past a file that is damaged, since the others may still show a fight.
func (q *conflictReader) readOwn(a agent) error {
	if a.config != nil && !a.config.IsSound() {
		recordError(&q.findings, "the cached catalog", unloadedPuppet(a.config))
		return nil
	}
	path, err := a.catalogPath()
	recordError(&q.findings, "the cached catalog", err)
	if path != "" {
		q.catalog, err = a.readCatalog(path)
		if err := q.recordRead(path, err); err != nil {
			return err
		}
	}
	paths, err := a.reportPaths()
	recordError(&q.findings, "the stored reports", err)
	for _, path := range paths {
		data, err := a.m.ReadFile(path, limit.Document)
		if err == nil {
			err = q.addReport(path, data)
		}
		if err := q.recordRead(path, err); err != nil {
			return err
		}
	}
	if len(q.Sources)+len(q.findings) == 0 {
		return notApplicable("the machine has no cached Puppet catalog or report")
	}
	return nil
}

// recordRead records how the reading of a file went. Only a file that is over a limit stops the reading.
func (q *conflictReader) recordRead(name string, err error) error {
	if errors.Is(err, limit.ErrExceeded) {
		return err
	}
	if recordError(&q.findings, name, err); err == nil {
		q.Sources = append(q.Sources, name)
	}
	return nil
}

func (q *conflictReader) addReport(name string, data []byte) error {
	report, err := runs.ParseReport(name, data)
	if err == nil {
		q.reports = append(q.reports, report)
	}
	return err
}

func (q *conflictReader) read(evidence Evidence) error {
	whole := func(parse func(string, []byte) error) func(string, io.Reader) error {
		return func(name string, r io.Reader) error {
			data, err := readDocument(name, r)
			if err != nil {
				return err
			}
			return parse(name, data)
		}
	}
	setCatalog := func(name string, data []byte) (err error) {
		q.catalog, err = catalog.Parse(name, data)
		return err
	}
	if evidence.Catalog != nil {
		if err := q.readEach([]Input{*evidence.Catalog}, whole(setCatalog)); err != nil {
			return err
		}
	}
	if err := q.readEach(evidence.Reports, whole(q.addReport)); err != nil {
		return err
	}
	return q.readEach(evidence.Logs, q.history.ReadLog)
}

func readDocument(name string, r io.Reader) ([]byte, error) {
	if file, ok := r.(*os.File); ok {
		return limit.Document.ReadFile(name, file)
	}
	return limit.Document.Read(name, r)
}

// readEach reads a file that is named twice only once, or one run would pass for two.
func (q *conflictReader) readEach(inputs []Input, read func(string, io.Reader) error) error {
	done := map[string]bool{}
	for _, input := range inputs {
		if done[input.Name] {
			continue
		}
		done[input.Name] = true
		file, err := input.Open()
		if err != nil {
			return err
		}
		err = read(input.Name, file)
		_ = file.Close() // it was only read
		if finding.IsInvalid(err) || q.recordRead(input.Name, err) != nil {
			return err
		}
	}
	return nil
}
