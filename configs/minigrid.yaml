# MiniGrid-DoorKey-5x5: a start for small MiniGrid levels; choose another with --env. Needs the minigrid extra.
preset: classic
env: {id: MiniGrid-DoorKey-5x5-v0, normalize_reward: false, success_return: 0.01}
total_steps: 60k
rollout: {num_steps: 1024}
ppo: {epochs: 8, mini_batch_num: 8, lr: 4.0e-4, entropy_coef: 0.01}
# Without the episodic part, the ICM alone leaves some seeds with no reward at all.
curiosity: {episodic: first_visit, scale: 0.003, decay: 0, yields: true}
