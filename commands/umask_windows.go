package commands

import "github.com/nodetrust/nodetrust/internal/machine"

// umask keeps nothing back, since a new file on Windows inherits its directory's ACL.
func umask() machine.Mode { return 0 }
