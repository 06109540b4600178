"""A run's folder: its settings, CSV files, TensorBoard events, summary and checkpoints."""
