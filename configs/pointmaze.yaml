# PointMaze, sparse: roll to a goal that changes each episode. Try PointMaze_Medium-v3 too. Needs the robotics extra.
preset: classic
env:
  id: PointMaze_UMaze-v3
  kwargs: {continuing_task: false}  # the episode ends at the goal
  num_envs: 16
  normalize_reward: false
  coordinates: [obs.achieved_goal.0, obs.achieved_goal.1]
total_steps: 200k
rollout: {num_steps: 256, gamma: 0.995, gae_lambda: 0.98}
ppo: {epochs: 8, mini_batch_num: 16, lr: 1.0e-3, entropy_coef: 0.01}
curiosity: {scale: 0.02, extrinsic_weight: 10, decay: 0, yields: true}
