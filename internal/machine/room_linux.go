package machine

import "golang.org/x/sys/unix"

func systemIsFull(path string, isForRoot bool) bool {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil {
		return false
	}
	hasNoBlock := stat.Bfree == 0 || stat.Bavail == 0 && !isForRoot
	return stat.Blocks > 0 && hasNoBlock || stat.Files > 0 && stat.Ffree == 0
}
