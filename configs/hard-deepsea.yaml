# DeepSea 50: one of 2^50 ways leads to the reward.
env: {id: DeepSea-v0, kwargs: {size: 50}}
total_steps: 1M
