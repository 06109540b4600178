# Breakout on curiosity alone: the agent never sees the score. Needs the atari extra.
preset: atari
env: {frame_stack: 2}
total_steps: 400k
policy: {image_features: 128, standardize_images: true}
ppo: {lr: 7.0e-4, clip: 0.2, entropy_coef: 0.005}
curiosity:
  kind: rnd
  extrinsic_weight: 0
  hidden: [128]
  decay: 0
  scale: 0.03
  # Returns run on past the game's end, so that merely staying alive earns nothing.
  value_head: true
  across_episodes: true
