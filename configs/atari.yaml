# Atari with the usual preprocessing. Change the game with --env. Needs the atari extra.
preset: classic
env:
  id: ALE/Breakout-v5
  kwargs: {frameskip: 1, obs_type: grayscale, repeat_action_probability: 0}  # the wrappers do these
  wrappers:
    - StickyAction: {repeat_action_probability: 0.25}  # as v5 has it; the emulator's own would slow every reset
    - AtariPreprocessing  # up to 30 no-ops, 4 frames to an action, the last two pooled, grey, 84x84
  frame_stack: 4
  num_envs: 8
total_steps: 10M
rollout: {num_steps: 128}
policy: {hidden: []}
ppo: {epochs: 3, mini_batch_num: 4, lr: 5.0e-4, clip: 0.1, entropy_coef: 0.01}
