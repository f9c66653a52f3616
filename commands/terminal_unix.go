//go:build unix

package commands

import "os"

func enableColour(*os.File) bool { return true }
