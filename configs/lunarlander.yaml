# LunarLander-v3: land between the flags. Needs the box2d extra.
preset: classic
env: {id: LunarLander-v3, success_return: 200}
total_steps: 500k
rollout: {gamma: 0.995, gae_lambda: 0.98}
ppo: {lr: 6.0e-4, entropy_coef: 0.003}
curiosity: {decay: 0.25}
