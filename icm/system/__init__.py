"""What any program needs of its machine: imports, paths, files, seeds, signals, limits and devices."""
