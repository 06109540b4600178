"""Ways to measure one run. Each takes a case, a variant and a seed, and returns a row of figures."""
