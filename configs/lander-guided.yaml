# Continuous LunarLander, where a prior says to fire the main engine before a crash. Needs the box2d extra.
preset: classic
env: {id: LunarLanderContinuous-v3, wrappers: [icm.envs.wrappers:LanderEndings], num_envs: 16}
total_steps: 400k
rollout: {num_steps: 128}
policy: {distribution: beta}
ppo: {epochs: 8, mini_batch_num: 8, lr: 1.0e-3}
guidance:
  priors:
    crash: {dims: [0], alpha: 4, beta: 1}
  steps: 40
  weight: 1
