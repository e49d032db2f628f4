"""The commands: each puts the layers below to work, in order."""
