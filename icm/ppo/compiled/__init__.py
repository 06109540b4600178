"""The compiled engine: acting and the PPO update for dense networks, built from `icm.kernels`."""
