# DeepSea with the textbook ICM and an ordinary network.
preset: classic
env:
  id: DeepSea-v0
  kwargs: {size: 20}
  normalize_reward: false  # it would blow the tiny cost of moving right up to the size of the prize
total_steps: 300k
rollout: {num_steps: 512}
ppo: {epochs: 4, mini_batch_num: 4, lr: 1.0e-3, entropy_coef: 0.03}
curiosity: {decay: 0, yields: true, lr: 3.0e-3, epochs: 4, batch_size: 128}
