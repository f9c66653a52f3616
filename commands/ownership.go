package commands

func ownershipCommands() []*command { return nil }
