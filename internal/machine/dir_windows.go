package machine

import (
	"os"
	"path/filepath"
	"syscall"
)

const readFlags = os.O_RDONLY

type dirHandle struct{ path string }

func openDirHandle(top string, names []string) (dirHandle, error) {
	if len(names) == 0 {
		return dirHandle{path: top}, nil
	}
	return dirHandle{path: top}.openDir(filepath.Join(names...))
}

func (h dirHandle) pathOf(name string) string { return filepath.Join(h.path, name) }

func (h dirHandle) openDir(name string) (dirHandle, error) {
	info, err := h.lstat(name)
	if err == nil && info.Kind != Directory {
		err = syscall.ENOTDIR
	}
	return dirHandle{path: h.pathOf(name)}, err
}

func (h dirHandle) reopen() (*os.File, error) { return os.Open(h.path) }

func (dirHandle) close() error { return nil }

func (h dirHandle) lstat(name string) (Info, error) { return lstat(h.pathOf(name)) }

func lstat(path string) (Info, error) {
	stat, err := os.Lstat(path)
	if err != nil {
		return Info{}, err
	}
	info := Info{Kind: kindOf(stat.Mode()), Size: stat.Size(), HardLinks: 1}
	if info.Kind == Link {
		// Not every reparse point is a link: deduplicated and cloud files are too.
		if _, err := os.Readlink(path); err != nil {
			info.Kind = kindOf(stat.Mode() & os.ModeDir)
		}
	}
	return info, nil
}

func (dirHandle) readQuickly(string, int64) ([]byte, bool) { return nil, false }

func callerOwner() Owner { return Owner{} }

// freezeOf finds nothing, since Windows has no flag that binds an administrator.
func freezeOf(string) freeze { return freeze{} }
