# DeepSea with `classic` and a count. With no hidden layer the policy is a table.
preset: classic
env:
  id: DeepSea-v0
  kwargs: {size: 20}
  normalize_reward: false  # it would blow the tiny cost of moving right up to the size of the prize
total_steps: 300k
rollout: {num_steps: 512}
policy: {hidden: []}
ppo: {epochs: 4, mini_batch_num: 4, lr: 0.03, lr_schedule: constant, entropy_coef: 0.1}
curiosity:
  kind: count
  scale: 0.1
  extrinsic_weight: 5
  decay: 0
  yields: true
  # A count has no model. These are for trying another kind.
  features: random
  lr: 3.0e-3
  epochs: 4
  batch_size: 128
