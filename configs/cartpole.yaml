# CartPole-v1: balance a pole. Dense reward, for a quick check.
env: {id: CartPole-v1, success_return: 475}
total_steps: 200k
