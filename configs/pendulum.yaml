# Pendulum-v1: swing up and hold, with a continuous action.
preset: classic
env: {id: Pendulum-v1}
total_steps: 200k
rollout: {gamma: 0.95}
ppo: {lr: 1.0e-3}
