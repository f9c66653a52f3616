package machine

import "golang.org/x/sys/unix"

// systemIsFull counts the blocks that are kept for root, as which agents and minions run.
func systemIsFull(path string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(path, &stat) == nil && (stat.Blocks > 0 && stat.Bfree == 0 || stat.Files > 0 && stat.Ffree == 0)
}
