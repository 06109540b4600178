# MO-Gymnasium's Deep Sea Treasure: the weights say how much time a richer treasure is worth. Needs the mo extra.
preset: classic
env:
  id: deep-sea-treasure-v0
  obs_kinds: {obs: categories}
  reward_weights: [0.9, 0.1]
  reward_names: [treasure, time]
total_steps: 50k
rollout: {num_steps: 1024, gamma: 1}
ppo: {epochs: 4, mini_batch_num: 8, lr: 1.0e-3, entropy_coef: 0.03}
curiosity: {episodic: first_visit, scale: 0.1, decay: 0.7}
