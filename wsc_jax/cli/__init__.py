"""The `wsc` command."""
