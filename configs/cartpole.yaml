# CartPole-v1: balance a pole. Dense reward, for a quick check.
preset: classic
env: {id: CartPole-v1, success_return: 475}
total_steps: 200k
rollout: {gamma: 0.98}
curiosity: {decay: 0.25}
