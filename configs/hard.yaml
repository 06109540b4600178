# For levels that change and are seen in part, where the defaults fall short. It names no task.
env: {num_envs: 16, footprints: true}
total_steps: 3M
rollout: {num_steps: 128}
policy: {hidden: [128, 128]}
ppo: {lr: 1.0e-4, entropy_coef: 0.03}
