package commands

func pkiCommands() []*command { return nil }
