env:
  id: Pendulum-v1
  kwargs: {}
  wrappers: []
  num_envs: 2
  subprocesses: false
  max_episode_steps: null
  frame_stack: 2
  obs_kinds: {}
  normalize_obs: true
  normalize_reward: true
  success_return: null
  coordinates: [auto]
seed: 0
total_steps: 512
engine: auto
device: auto
threads: 1
init_from: null
rollout:
  num_steps: 128
  use_gae: true
  gamma: 0.99
  gae_lambda: 0.95
policy:
  hidden: [8]
  log_std: 0.0
  image_features: 256
  encoder: null
  memory: lstm
  memory_size: 4
  sequence_length: 16
  previous_action: true
ppo:
  epochs: 2
  mini_batch_num: 2
  lr: 0.01
  lr_schedule: linear
  clip: 0.2
  value_clip: null
  value_coef: 0.5
  entropy_coef: 0.0
  max_grad_norm: 0.5
  normalize_advantage: true
curiosity:
  kind: icm
  kwargs: {}
  episodic: elliptical
  ridge: 0.1
  noveld: 0.5
  scale: 0.01
  clip: 1.0
  normalize: centred
  decay: 1.0
  yields: false
  value_head: true
  gamma: null
  across_episodes: false
  extrinsic_weight: 1.0
  features: inverse
  feature_size: 4
  hidden: [8]
  ensemble_size: 5
  forward_weight: 0.2
  forward_trains_encoder: false
  lr: 0.001
  epochs: 1
  batch_size: 256
checkpoint:
  every_steps: 100000
  keep: 1
evaluation:
  every_steps: null
  episodes: 10
  max_steps: null
  gif: false
