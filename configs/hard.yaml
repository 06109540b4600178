# For tasks that the defaults leave unsolved. It names no task.
env: {num_envs: 16, footprints: true}
total_steps: 3M
rollout: {num_steps: 128}
policy: {hidden: [128, 128], grid_convolutions: true}
ppo: {lr: 1.0e-4, entropy_coef: 0.03}
curiosity: {episodic: auto_places}
exploration: {breakthroughs: true}
