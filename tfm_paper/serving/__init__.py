"""The HTTP server behind the `serve` command. It needs the `serve` extra to be installed."""
