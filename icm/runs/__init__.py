"""A run from start to end: settling its settings, training, recording, and opening it again."""
