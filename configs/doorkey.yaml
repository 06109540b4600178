# MiniGrid DoorKey-8x8: fetch the key, open the door. Needs the minigrid extra.
preset: keycorridor
env: {id: MiniGrid-DoorKey-8x8-v0}
total_steps: 150k
