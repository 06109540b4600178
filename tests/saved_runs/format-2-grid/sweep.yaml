base:
  env: {id: CartPole-v1, coordinates: none}
  total_steps: 64
  rollout: {num_steps: 32}
  policy: {hidden: [8]}
  ppo: {mini_batch_num: 2}
  curiosity: {hidden: [8], feature_size: 4}
seeds: [0, 1]
