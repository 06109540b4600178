# Breakout on curiosity alone: the agent never sees the score. Needs the atari extra.
env:
  id: ALE/Breakout-v5
  kwargs: {frameskip: 1, obs_type: grayscale}
  wrappers: [AtariPreprocessing]
  frame_stack: 4
  num_envs: 8
total_steps: 300k
rollout: {num_steps: 128}
policy: {hidden: [], image_features: 128, standardize_images: true}
ppo: {epochs: 3, mini_batch_num: 4, lr: 7.0e-4, entropy_coef: 0.005}
curiosity:
  extrinsic_weight: 0
  hidden: [128]
  decay: 0
  scale: 0.03
  # Returns run on past the game's end, so that merely staying alive earns nothing.
  value_head: true
  across_episodes: true
