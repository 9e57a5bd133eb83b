"""An HTTP server for a run's exports. It needs the `serve` extra."""
