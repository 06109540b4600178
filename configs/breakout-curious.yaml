# Breakout on curiosity alone: the agent never sees the score. Needs the atari extra.
preset: icm-alone
env:
  id: ale_py.vector_env:AtariVectorEnv
  kwargs:
    game: breakout
    num_envs: 32
    num_threads: 1
    autoreset_mode: SameStep
    repeat_action_probability: 0.25
    img_height: 42
    img_width: 42
    stack_num: 2
    use_fire_reset: false
    reward_clipping: true  # so the return counts bricks
total_steps: 3M
rollout: {num_steps: 64}
curiosity:
  extrinsic_weight: 0
  features: random
  feature_size: 64
  # Returns run on past the game's end, so that merely staying alive earns nothing.
  value_head: true
  across_episodes: true
