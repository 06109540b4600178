"""What a run writes as it goes: CSV files, TensorBoard's events, and trackers."""
