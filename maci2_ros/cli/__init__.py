"""The `maci2` command. A command imports its heavy libraries only when it runs."""
