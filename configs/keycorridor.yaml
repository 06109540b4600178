# MiniGrid KeyCorridorS3R3: find the key, then the locked room. Needs the minigrid extra.
env: {id: MiniGrid-KeyCorridorS3R3-v0, success_return: 0.01}
total_steps: 500k
