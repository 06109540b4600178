# MountainCar-v0: rock a weak car up a hill.
env: {id: MountainCar-v0, success_return: -199}  # it reached the flag in time
total_steps: 300k
