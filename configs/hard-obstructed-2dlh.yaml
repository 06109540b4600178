# MiniGrid ObstructedMaze-2Dlh: two locked doors, and keys hidden in boxes. Needs the minigrid extra.
env: {id: MiniGrid-ObstructedMaze-2Dlh-v0, success_return: 0.01}
total_steps: 3M
