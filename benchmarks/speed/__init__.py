"""Steps per second, beside the peers."""
