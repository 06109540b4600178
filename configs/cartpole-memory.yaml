# CartPole-v1 with both velocities hidden, which takes a memory.
preset: classic
env:
  id: CartPole-v1
  wrappers: [{id: "icm.envs.wrappers:SelectObservations", kwargs: {indices: [0, 2]}}]
  num_envs: 16
  success_return: 475
total_steps: 180k
rollout: {num_steps: 128, gamma: 0.98}
policy: {memory: gru, memory_size: 32}
ppo: {epochs: 5, mini_batch_num: 4, lr: 1.0e-3, clip: 0.15, entropy_coef: 0.005}
curiosity: {decay: 0.2}
