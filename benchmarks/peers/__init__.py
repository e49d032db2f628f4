"""The scripts that people would write instead. Each is a program that imports only what it needs."""
