# CartPole-v1 with both velocities hidden, which takes a memory.
preset: cartpole
env: {wrappers: [{icm.envs.wrappers:SelectObservations: {indices: [0, 2]}}]}
