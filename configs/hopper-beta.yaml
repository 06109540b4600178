# Hopper-v5 with Beta actions, which never leave their bounds. Needs the mujoco extra.
preset: classic
env: {id: Hopper-v5, num_envs: 16}
total_steps: 200k
rollout: {num_steps: 128, gamma: 0.995}
policy: {distribution: beta, log_std: -0.7}
ppo: {mini_batch_num: 8, lr: 1.0e-3}
curiosity: {decay: 0.3}
