# ViZDoom's My Way Home from pixels: one far start. Needs the vizdoom extra.
preset: classic
env: {id: MyWayHome-v0, kwargs: {start: sparse}, num_envs: 16, normalize_reward: false}
total_steps: 4M
rollout: {num_steps: 128, gae_lambda: 0.9}
policy:
  convolutions: [{filters: 16, kernel: 6, stride: 3}, {filters: 32, kernel: 3, stride: 2}]
  image_features: 128
  standardize_images: true
  hidden: []
ppo: {epochs: 3, mini_batch_num: 8, lr: 7.0e-4, lr_schedule: constant, entropy_coef: 0.02}
imitation: {weight: 0.2}
curiosity:
  kind: constant
  episodic: places
  hidden: []
  learn_steps: 80k  # or the features come to describe only where the agent lingers
  extrinsic_weight: 10
  scale: 0.03
  decay: 0
  yields: true
