# MiniGrid KeyCorridorS3R3: find the key, then the locked room. Needs the minigrid extra.
preset: classic
env:
  id: MiniGrid-KeyCorridorS3R3-v0
  num_envs: 16
  obs_kinds: {direction: ignore, mission: ignore}  # the agent's own view, and nothing else
  normalize_reward: false
  success_return: 0.01
total_steps: 400k
rollout: {num_steps: 128, gamma: 0.98}
policy: {zero_is_absent: true}
ppo: {epochs: 6, mini_batch_num: 8, lr: 1.2e-3, entropy_coef: 0.005}
curiosity: {episodic: first_visit, scale: 0.03, extrinsic_weight: 10, decay: 0, yields: true}
