# MiniGrid MultiRoom-N6: six new rooms each episode. Needs the minigrid extra.
preset: keycorridor
env: {id: MiniGrid-MultiRoom-N6-v0}
total_steps: 500k
