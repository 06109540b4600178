preset: classic
env:
  id: MountainCar-v0
  kwargs: {}
  wrappers: []
  cost: auto
  num_envs: 1
  subprocesses: false
  workers: null
  worker_timeout: null
  max_episode_steps: null
  starts: []
  obs_kinds: {}
  reward_weights: []
  reward_gammas: []
  reward_names: []
  info_keys: {}
  success_return: null
  success_at: last
  masks: info
  adapters: false
  strict_spaces: false
  coordinates: [auto]
seed: 0
objective: return
engine: auto
device: auto
cuda_graphs: false
threads: 1
init_from: null
label: null
trackers: []
rollout: {overlap: false}
schedule: {entropy: [], clip: [], bonus: []}
imitation: {dataset: null}
policy: {actor_keys: [], critic_keys: [], encoder: null, break_loops: false}
estimator:
  {keys: [], hidden: [128, 64], latent_size: 16, latent_weight: 1.0, prototypes: 32, iterations: 3, temperature: 0.1}
ppo: {noise_scale: false}
guidance: {priors: [], steps: 20, weight: 0.05}
curiosity: {keys: []}
exploration: {memory_mb: 64}
stop: {success_rate: null, seconds: null, by_itself: false}
checkpoint: {every_steps: 100000, keep: 3}
evaluation: {every_steps: null, episodes: 10, starts: [], max_steps: null, gif: false}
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
  lr: 3.0e-3
  fit_steps: 500
  batch_size: 128
  horizon: 50
