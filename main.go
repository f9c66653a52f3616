// Command nodetrust finds and repairs broken machine identity on Salt, Puppet and Conjur nodes.
package main

import (
	"os"

	"github.com/nodetrust/nodetrust/commands"
)

func main() { os.Exit(commands.Main()) }
