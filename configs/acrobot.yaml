# Acrobot-v1: swing a two-link arm up.
preset: classic
env: {id: Acrobot-v1, success_return: -100}
total_steps: 150k
