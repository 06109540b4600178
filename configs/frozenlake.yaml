# An open 12x12 FrozenLake, corner to corner in 22 steps: only the shortest paths pay.
preset: classic
env: {id: OpenFrozenLake-v0, normalize_reward: false}
total_steps: 60k
rollout: {num_steps: 512}
ppo: {epochs: 4, mini_batch_num: 4, lr: 1.0e-3, lr_schedule: constant, entropy_coef: 0.01}
curiosity: {episodic: first_visit, decay: 0, yields: true, epochs: 2, batch_size: 128}
