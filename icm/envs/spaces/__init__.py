"""Reading any space into a few plain arrays."""
