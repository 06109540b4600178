# Montezuma's Revenge from its RAM. Needs the atari extra, and a Gymnasium that has RepeatAction.
env:
  id: ALE/MontezumaRevenge-v5
  kwargs: {obs_type: ram, frameskip: 1, repeat_action_probability: 0}  # the wrappers do these, as v5 has them
  wrappers:
    - StickyAction: {repeat_action_probability: 0.25}  # the emulator's own would slow every reset
    - RepeatAction: {num_repeats: 4}
total_steps: 10M
