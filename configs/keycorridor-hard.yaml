# MiniGrid KeyCorridorS6R3: the same, in large rooms. Needs the minigrid extra.
preset: keycorridor
env: {id: MiniGrid-KeyCorridorS6R3-v0}
total_steps: 5M
