# Hopper-v5: hop without falling. The bonus is gone after 30% of the run. Needs the mujoco extra.
preset: classic
env: {id: Hopper-v5, num_envs: 4}
total_steps: 1M
rollout: {num_steps: 512, gamma: 0.995}
policy: {log_std: -0.7}
ppo: {mini_batch_num: 16, lr: 4.0e-4}
curiosity: {decay: 0.3}
