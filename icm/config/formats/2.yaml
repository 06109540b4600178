# Its runs go on under today's method, so the settings of that method are not off.
env:
  id: MountainCar-v0
  kwargs: {}
  wrappers: []
  num_envs: 1
  subprocesses: false
  workers: null
  worker_timeout: 300.0
  max_episode_steps: null
  starts: []
  frame_stack: 1
  footprints: false
  obs_kinds: {}
  float_maps: false
  read_text: false
  normalize_obs: true
  normalize_reward: auto
  reward_weights: []
  reward_gammas: []
  reward_names: []
  info_keys: {}
  success_return: null
  success_at: auto
  masks: auto
  adapters: true
  strict_spaces: true
  coordinates: [auto]
  cost: auto
seed: 0
total_steps: 500000
engine: auto
device: auto
cuda_graphs: false
threads: 1
init_from: null
label: null
trackers: []
rollout: {num_steps: 2048, use_gae: true, gamma: 0.99, gae_lambda: 0.95, overlap: false}
policy:
  hidden: auto
  actor_keys: []
  critic_keys: []
  distribution: gaussian
  action_repeat: 1
  break_loops: false
  activation: tanh
  log_std: 0.0
  zero_is_absent: auto
  grid_convolutions: false
  centred_maps: false
  ram_bits: true
  convolutions: auto
  fine_images: false
  image_features: 256
  image_activation: relu
  standardize_images: false
  center_images: true
  bfloat16: auto
  encoder: null
  memory: none
  memory_size: 64
  sequence_length: 16
  previous_action: false
estimator:
  keys: []
  hidden: [128, 64]
  latent_size: 16
  latent_weight: 1.0
  prototypes: 32
  iterations: 3
  temperature: 0.1
ppo: {epochs: 10, mini_batch_num: 32, lr: 0.0003, lr_schedule: linear, target_kl: null, early_stop: null, clip: 0.2, 
    value_clip: null, value_coef: 0.5, entropy_coef: 0.0, max_grad_norm: 0.5, normalize_advantage: true, 
    advantage_floor: 0.01, max_kl: 0.1, noise_scale: false}
guidance:
  priors: []
  steps: 20
  weight: 0.05
imitation: {dataset: null}
curiosity:
  kind: icm
  kwargs: {}
  measure: error
  keys: []
  episodic: auto
  ridge: 0.1
  place_size: 8
  place_span: 32
  noveld: null
  scale: auto
  clip: 1.0
  normalize: auto
  decay: auto
  yields: auto
  value_head: false
  gamma: null
  across_episodes: false
  extrinsic_weight: 1.0
  features: inverse
  feature_size: 32
  normalize_features: true
  small_encoder: true
  replay: 16384
  hidden: [64]
  ensemble_size: 5
  forward_weight: 0.2
  forward_trains_encoder: false
  lr: 0.002
  epochs: 1
  batch_size: 128
  learn_steps: null
exploration: {returning: auto, backward_starts: auto, imitation: auto, entropy: auto, sharpening: auto, hindsight: 
    auto, breakthroughs: false, memory_mb: 64.0}
schedule:
  entropy: []
  clip: []
  bonus: []
stop: {success_rate: null, seconds: null, by_itself: false}
checkpoint: {every_steps: 100000, keep: 3}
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
objective: return
replay: {ratio: auto}
