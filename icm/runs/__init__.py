"""A run from start to end: its assembly, monitoring, records and checkpoints."""
