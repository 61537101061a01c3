"""The `queen` command: one module for each subcommand. Only this package prints."""
