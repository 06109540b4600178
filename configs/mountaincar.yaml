# MountainCar-v0: rock a weak car up a hill. It ends higher than the default settings do.
preset: classic
env: {id: MountainCar-v0, success_return: -199}  # it reached the flag in time
total_steps: 300k
rollout: {gae_lambda: 0.98}
ppo: {lr: 1.0e-3}
