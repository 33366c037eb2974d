"""The run folder, and the observers that keep it: lock, identity, checkpoints and logs."""
