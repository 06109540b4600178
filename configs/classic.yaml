# The textbook ICM and PPO, and nothing else: the defaults of format 1. It names no task.
env:
  frame_stack: 1
  footprints: false
  float_maps: false
  read_text: false
  normalize_obs: true
  normalize_reward: true
total_steps: 300000
rollout: {num_steps: 2048, use_gae: true, gamma: 0.99, gae_lambda: 0.95}
policy:
  hidden: [64, 64]
  activation: tanh
  distribution: gaussian
  action_repeat: 1
  log_std: 0.0
  zero_is_absent: false
  grid_convolutions: false
  convolutions: []
  fine_images: false
  image_features: 256
  image_activation: relu
  standardize_images: false
  center_images: false
  centred_maps: false
  ram_bits: false
  bfloat16: false
  memory: none
  memory_size: 64
  sequence_length: 16
  previous_action: false
ppo:
  epochs: 10
  mini_batch_num: 32
  lr: 3.0e-4
  lr_schedule: linear
  target_kl: null
  early_stop: null
  clip: 0.2
  value_clip: null
  value_coef: 0.5
  entropy_coef: 0.0
  max_grad_norm: 0.5
  normalize_advantage: true
  advantage_floor: 0.0
  max_kl: null
exploration:
  returning: false
  backward_starts: false
  imitation: false
  entropy: false
  sharpening: false
  hindsight: false
  breakthroughs: false
replay: {ratio: 0}
curiosity:
  kind: icm
  kwargs: {}
  measure: error
  episodic: none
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
  feature_size: 32
  normalize_features: false
  small_encoder: false
  replay: 0
  hidden: [64]
  ensemble_size: 5
  forward_weight: 0.2
  forward_trains_encoder: false
  lr: 1.0e-3
  epochs: 1
  batch_size: 256
  learn_steps: null
