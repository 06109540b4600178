# MiniGrid ObstructedMaze-Full: nine rooms, with blocked doors and hidden keys. Needs the minigrid extra.
preset: hard
env: {id: MiniGrid-ObstructedMaze-Full-v1, success_return: 0.01}
total_steps: 10M
policy: {grid_convolutions: true}
curiosity: {episodic: auto_places}  # cells alone would pay for every new way to set down a ball
