# Hopper-v5 with a rate that follows the KL, wherever it starts. Needs the mujoco extra.
preset: classic
env: {id: Hopper-v5, num_envs: 16}
total_steps: 200k
rollout: {num_steps: 128, gamma: 0.995}
policy: {log_std: -0.7}
ppo: {epochs: 5, mini_batch_num: 4, lr: 3.0e-4, lr_schedule: adaptive, target_kl: 0.01}
curiosity: {decay: 0.3}
