# MiniGrid DoorKey-8x8: fetch the key, open the door. Needs the minigrid extra.
env: {id: MiniGrid-DoorKey-8x8-v0, success_return: 0.01}
total_steps: 200k
