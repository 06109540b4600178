# For `adapt`: Pendulum-v1, from a model with a fifth of its gravity, which a residual mends.
preset: classic
env: {id: Pendulum-v1}
total_steps: 96k
rollout: {gamma: 0.9}
ppo: {lr: 1.0e-3}
curiosity: {kind: none}
adapt:
  model: Pendulum-v1
  model_kwargs: {g: 2.0}
  corrections: [residual]
  episodes: 2
  every_steps: 12288
  max_real_steps: 5000
evaluation:  # hanging at rest, the hardest start; one episode, since its steps are real too
  starts: [{state: [3.14, 0]}]
