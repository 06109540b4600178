env:
  id: CartPole-v1
  kwargs: {}
  wrappers: []
  num_envs: 2
  subprocesses: false
  workers: null
  max_episode_steps: null
  starts: []
  frame_stack: 1
  obs_kinds: {}
  normalize_obs: true
  normalize_reward: true
  reward_weights: []
  reward_gammas: []
  reward_names: []
  info_keys: {}
  success_return: null
  coordinates: []
seed: 3
total_steps: 256
engine: auto
device: auto
threads: 1
init_from: null
rollout:
  num_steps: 32
  use_gae: true
  gamma: 0.99
  gae_lambda: 0.95
policy:
  hidden: [8]
  actor_keys: []
  critic_keys: []
  distribution: gaussian
  log_std: 0.0
  zero_is_absent: false
  convolutions: []
  image_features: 256
  image_activation: relu
  standardize_images: false
  encoder: null
  memory: lstm
  memory_size: 4
  sequence_length: 16
  previous_action: true
estimator:
  keys: []
  hidden: [128, 64]
  latent_size: 16
  latent_weight: 1.0
  prototypes: 32
  iterations: 3
  temperature: 0.1
ppo:
  epochs: 2
  mini_batch_num: 2
  lr: 0.0003
  lr_schedule: linear
  target_kl: null
  early_stop: null
  clip: 0.2
  value_clip: null
  value_coef: 0.5
  entropy_coef: 0.0
  max_grad_norm: 0.5
  normalize_advantage: true
  noise_scale: false
guidance:
  priors: []
  steps: 20
  weight: 0.05
imitation:
  weight: 0.0
  value_weight: 0.05
  steps: 4096
  episode_steps: 512
  batch_size: 64
curiosity:
  kind: icm
  kwargs: {}
  keys: []
  episodic: elliptical
  ridge: 0.1
  place_size: 8
  place_span: 32
  noveld: null
  scale: 0.01
  clip: 1.0
  normalize: centred
  decay: 1.0
  yields: false
  value_head: false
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
  learn_steps: null
checkpoint:
  every_steps: 100000
  keep: 3
evaluation:
  every_steps: null
  episodes: 10
  starts: []
  max_steps: null
  gif: false
adapt:
  model: null
  model_kwargs: {}
  corrections: [residual]
  episodes: 1
  every_steps: 10000
  max_real_steps: null
  threshold: 0.1
  radius: 0.1
  penalty: 10.0
  hidden: [64, 64]
  lr: 0.003
  fit_steps: 500
  batch_size: 128
  horizon: 50
