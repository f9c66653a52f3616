package commands

func identityCommands() []*command { return nil }
