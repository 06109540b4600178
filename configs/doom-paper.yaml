# The ICM paper's own model and bonus, on My Way Home's sparse start. Needs the vizdoom extra.
preset: classic
env: {id: MyWayHome-v0, kwargs: {start: sparse}, num_envs: 20, frame_stack: 4, normalize_reward: false}
total_steps: 10M
rollout: {num_steps: 100}
policy:
  convolutions:  # 42x42 to 3x3, so 288 features
    - {filters: 32, kernel: 3, stride: 2, padding: 1}
    - {filters: 32, kernel: 3, stride: 2, padding: 1}
    - {filters: 32, kernel: 3, stride: 2, padding: 1}
    - {filters: 32, kernel: 3, stride: 2, padding: 1}
  image_activation: elu
  image_features: null
  memory: lstm
  memory_size: 256
  sequence_length: 20
  hidden: []
# The paper trains with A3C. These are PPO's settings; only the entropy is the paper's.
ppo: {epochs: 2, mini_batch_num: 8, lr: 5.0e-4, lr_schedule: constant, entropy_coef: 0.01}
curiosity:
  feature_size: null
  hidden: [256]
  forward_weight: 0.2
  forward_trains_encoder: true
  scale: 0.01
  normalize: none
  decay: 0
