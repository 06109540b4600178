# CartPole-v1 with both velocities hidden, which takes a memory.
env:
  id: CartPole-v1
  wrappers: [{id: "icm.envs.wrappers:SelectObservations", kwargs: {indices: [0, 2]}}]
  num_envs: 8
  success_return: 475
total_steps: 200k
rollout: {num_steps: 128, gamma: 0.98}
policy: {memory: gru, memory_size: 32, previous_action: true, sequence_length: 8}
ppo: {epochs: 6, mini_batch_num: 4, lr: 2.0e-3}
curiosity: {decay: 0.25}
