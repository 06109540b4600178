# Hopper-v5 with Beta actions, which never leave their bounds. Needs the mujoco extra.
preset: hopper
env: {num_envs: 16}
total_steps: 200k
rollout: {num_steps: 128}
policy: {distribution: beta}
ppo: {mini_batch_num: 8, lr: 1.0e-3}
