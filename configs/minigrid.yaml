# MiniGrid-DoorKey-5x5: a start for small MiniGrid levels; choose another with --env. Needs the minigrid extra.
env: {id: MiniGrid-DoorKey-5x5-v0, normalize_reward: false, success_return: 0.01}
total_steps: 80k
rollout: {num_steps: 1024}
ppo: {epochs: 4, mini_batch_num: 8, lr: 1.0e-3, entropy_coef: 0.01}
curiosity: {scale: 0.003, decay: 0.5}
