"""Bonuses that measure novelty over the whole run, one to a file."""
