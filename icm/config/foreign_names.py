"""What Stable-Baselines3, ML-Agents, CleanRL and the ICM's paper call our settings."""

_MINIBATCHES = "Set 'ppo.mini_batch_num', the number of minibatches: rollout.num_steps x env.num_envs / their size."
_ROLLOUT = "Set 'rollout.num_steps', the steps in each environment between updates."
_NOT_HERE = "There is no such setting here."

_RENAMED = {
    "ppo.lr": "learning_rate",
    "ppo.lr_schedule": "learning_rate_schedule anneal_lr",
    "ppo.epochs": "n_epochs num_epoch num_epochs update_epochs",
    "ppo.mini_batch_num": "num_minibatches nminibatches",
    "ppo.clip": "clip_range clip_coef cliprange epsilon",
    "ppo.value_clip": "clip_range_vf clip_vloss",
    "ppo.entropy_coef": "ent_coef beta",
    "ppo.value_coef": "vf_coef",
    "ppo.normalize_advantage": "norm_adv",
    "rollout.num_steps": "n_steps",
    "policy.activation": "activation_fn",
    "policy.action_repeat": "frame_skip frameskip",
    "rollout.gamma": "gamma discount extrinsic.gamma",
    "rollout.gae_lambda": "gae_lambda lambd lam",
    "total_steps": "total_timesteps n_timesteps max_steps",
    "env.id": "env_id env_name",
    "env.max_episode_steps": "env.max_steps",
    "env.kwargs": "env_kwargs environment_parameters",
    "env.wrappers": "env_wrapper wrapper_class",
    "env.num_envs": "n_envs",
    "env.subprocesses": "vec_env_cls",
    "env.frame_stack": "n_stack",
    "env.normalize_obs": "norm_obs normalize",
    "env.normalize_reward": "norm_reward",
    "policy.hidden": "net_arch hidden_units num_layers policy_kwargs network_settings",
    "policy.log_std": "log_std_init",
    "policy.encoder": "features_extractor_class features_extractor_kwargs",
    "policy.convolutions": "vis_encode_type",
    "policy.memory_size": "lstm_hidden_size",
    "curiosity.kind": "reward_signals",
    "curiosity.scale": "strength eta curiosity_strength",
    "curiosity.forward_weight": "curiosity.beta",
    "curiosity.lr": "curiosity.learning_rate rnd.learning_rate",
    "curiosity.gamma": "curiosity.gamma rnd.gamma",
    "curiosity.feature_size": "encoding_size feature_dim",
    "curiosity.hidden": "curiosity.hidden_units curiosity.num_layers curiosity.network_settings",
    "curiosity.extrinsic_weight": "extrinsic.strength",
    "exploration.imitation": "imitation.weight imitation.strength behavioral_cloning.strength",
    "adapt.lr": "adapt.learning_rate",
    "checkpoint.every_steps": "checkpoint_interval save_freq",
    "checkpoint.keep": "keep_checkpoints",
    "evaluation.every_steps": "eval_freq",
    "evaluation.episodes": "n_eval_episodes",
    "init_from": "init_path",
}
_EXPLAINED = {
    _MINIBATCHES: "batch_size minibatch_size mini_batch_size",
    f"{_ROLLOUT} A buffer is that times env.num_envs.": "buffer_size time_horizon",
    "Each run has one agent. Its settings are under 'ppo', 'rollout', 'policy' and 'curiosity'.": (
        "behaviors hyperparameters trainer_type default_settings"
    ),
    "Curves are written after each update, to the run's folder, which --out chooses.": (
        "tensorboard_log summary_freq log_interval verbose stats_window_size"
    ),
    f"{_NOT_HERE} Of the schedules, there are 'ppo.lr_schedule' and 'curiosity.decay'.": (
        "beta_schedule epsilon_schedule"
    ),
    f"{_NOT_HERE} For the noise of continuous actions, see 'policy.log_std'.": "use_sde sde_sample_freq squash_output",
    f"{_NOT_HERE} Dense layers start orthogonal, and are trained by Adam.": (
        "ortho_init optimizer_class optimizer_kwargs"
    ),
    f"{_NOT_HERE} For what the critic reads, see 'policy.critic_keys'.": "shared_critic share_features_extractor",
    "It is gone: CHANGELOG.md names the settings that took its place.": "legacy",
    _NOT_HERE: "threaded self_play gail behavioral_cloning rollout_buffer_class rollout_buffer_kwargs",
}
_ADVICE = {name: f"Did you mean '{ours}'?" for ours, names in _RENAMED.items() for name in names.split()}
_ADVICE |= {name: advice for advice, names in _EXPLAINED.items() for name in names.split()}


def advice_for(key: str) -> str:
    """A sentence with a leading space, or nothing. A name's section counts where tools disagree, as on `beta`."""
    parts = [part.strip() for part in key.lower().replace("-", "_").replace("icm.", "curiosity.").split(".")]
    names = [*(f"{section}.{parts[-1]}" for section in parts[:-1]), parts[-1]]
    return next((f" {_ADVICE[name]}" for name in names if name in _ADVICE), "")
