env: {id: MyWayHome-v0, kwargs: {start: dense}, num_envs: 16, frame_stack: 1, normalize_reward: false}
total_steps: 1.5M
rollout: {num_steps: 128}
policy:
  convolutions: [{filters: 16, kernel: 6, stride: 3}, {filters: 32, kernel: 3, stride: 2}]
  image_features: 128
  standardize_images: true
  hidden: []
ppo: {epochs: 3, mini_batch_num: 8, lr: 7.0e-4, lr_schedule: constant, entropy_coef: 0.01}
curiosity: {kind: constant, episodic: elliptical, extrinsic_weight: 10, scale: 0.03, decay: 0, yields: true, hidden: []}
