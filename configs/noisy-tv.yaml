# MiniGrid MultiRoom-N4-S5 with a TV that shows fresh noise on demand. Needs the minigrid extra.
env: {id: MiniGrid-MultiRoom-N4-S5-v0, wrappers: [{icm.envs.wrappers:NoisyTV: {idle_action: 6}}], success_return: 0.01}
total_steps: 200k
