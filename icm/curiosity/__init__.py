"""Bonuses, one file each, and the one place where a bonus is scaled."""
