package commands

func accessCommands() []*command { return nil }
