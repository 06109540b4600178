"""Stepping environments, in this process or in workers."""
