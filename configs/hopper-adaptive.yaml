# Hopper-v5 with a rate that follows the KL, wherever it starts. Needs the mujoco extra.
preset: hopper
env: {num_envs: 16}
total_steps: 200k
rollout: {num_steps: 128}
ppo: {epochs: 5, mini_batch_num: 4, lr: 3.0e-4, lr_schedule: adaptive, target_kl: 0.01}
