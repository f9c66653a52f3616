package commands

func keyCommands() []*command { return nil }
