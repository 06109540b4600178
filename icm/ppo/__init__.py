"""PPO: its losses, and the two engines that act and update."""
