# Walker2d-v5: walk without falling. The bonus is gone after 30% of the run. Needs the mujoco extra.
preset: hopper
env: {id: Walker2d-v5}
rollout: {gamma: 0.99}
