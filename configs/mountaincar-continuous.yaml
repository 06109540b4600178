# MountainCarContinuous-v0: every push costs, so doing nothing is a trap.
preset: classic
env: {id: MountainCarContinuous-v0, success_return: 90}
total_steps: 100k
