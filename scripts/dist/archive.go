package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"
)

// entry is a file of an archive, with nothing in it that depends on who builds it.
type entry struct {
	name string
	mode fs.FileMode
	date time.Time
	data []byte
}

func gather(dir string, date time.Time) ([]entry, error) {
	var entries []entry
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, file fs.DirEntry, err error) error {
		if err != nil || file.IsDir() {
			return err
		}
		e := entry{name: name, mode: 0o644, date: date}
		e.data, err = fs.ReadFile(os.DirFS(dir), name)
		if strings.TrimSuffix(name, ".exe") == "nodetrust" || bytes.HasPrefix(e.data, []byte("#!")) {
			e.mode = 0o755
		}
		entries = append(entries, e)
		return err
	})
	return entries, err
}

func writeArchive(path string, entries []entry, pack func(io.Writer, []entry) error) error {
	var archive bytes.Buffer
	if err := pack(&archive, entries); err != nil {
		return err
	}
	return os.WriteFile(path, archive.Bytes(), 0o644)
}

func writeTar(out io.Writer, entries []entry) error {
	compressed := gzip.NewWriter(out)
	archive := tar.NewWriter(compressed)
	for _, e := range entries {
		if err := archive.WriteHeader(&tar.Header{Name: e.name, Mode: int64(e.mode), Size: int64(len(e.data)),
			ModTime: e.date}); err != nil {
			return err
		}
		if _, err := archive.Write(e.data); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func writeZip(out io.Writer, entries []entry) error {
	archive := zip.NewWriter(out)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.name, Method: zip.Deflate, Modified: e.date}
		header.SetMode(e.mode)
		file, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := file.Write(e.data); err != nil {
			return err
		}
	}
	return archive.Close()
}
