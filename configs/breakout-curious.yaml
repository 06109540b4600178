# Breakout on curiosity alone: the agent never sees the score. Needs the atari extra.
env:
  id: ALE/Breakout-v5
  kwargs: {frameskip: 1, obs_type: grayscale, repeat_action_probability: 0}  # the wrappers do these
  wrappers:
    - StickyAction: {repeat_action_probability: 0.25}  # as v5 has it; the emulator's own would slow every reset
    - AtariPreprocessing  # up to 30 no-ops, 4 frames to an action, the last two pooled, grey, 84x84
  frame_stack: 2
  num_envs: 8
total_steps: 400k
rollout: {num_steps: 128}
policy: {hidden: [], image_features: 128, standardize_images: true}
ppo: {epochs: 3, mini_batch_num: 4, lr: 7.0e-4, entropy_coef: 0.005}
curiosity:
  kind: rnd
  extrinsic_weight: 0
  hidden: [128]
  decay: 0
  scale: 0.03
  # Returns run on past the game's end, so that merely staying alive earns nothing.
  value_head: true
  across_episodes: true
