# MiniGrid MultiRoom-N4-S5 with a TV that shows fresh noise on demand. Needs the minigrid extra.
preset: keycorridor
env:
  id: MiniGrid-MultiRoom-N4-S5-v0
  wrappers: [{icm.envs.wrappers:NoisyTV: {idle_action: 6}}]
total_steps: 200k
ppo: {entropy_coef: 0.01}
# The TV always passes as a first visit. So the ICM trains harder, and soon finds it predictable in its own features.
curiosity: {epochs: 3, lr: 2.0e-3}
