"""A run's folder: its checkpoints and their migrations, agent files, and the code that they may run."""
