"""Killing runs, `collect` and sweeps, to see that nothing is lost."""
