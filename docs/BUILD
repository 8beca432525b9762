exports_files(["configuration.md"])
