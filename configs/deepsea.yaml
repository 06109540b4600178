# DeepSea 20: one reward in a million random episodes.
env: {id: DeepSea-v0, kwargs: {size: 20}}
total_steps: 100k
