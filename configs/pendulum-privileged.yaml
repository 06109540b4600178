# Pendulum-v1 with its velocity hidden from the actor: the critic sees it, and an estimator recovers it.
preset: classic
env:
  id: Pendulum-v1
  wrappers: [{icm.envs.wrappers:NameObservations: {angle: [0, 1], velocity: [2]}}]
  num_envs: 16
  frame_stack: 3
total_steps: 150k
rollout: {num_steps: 128, gamma: 0.95}
policy: {actor_keys: [angle]}
estimator: {keys: [velocity], hidden: [64, 64]}
ppo: {epochs: 8, mini_batch_num: 8, lr: 2.0e-3}
