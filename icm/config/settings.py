"""Every setting, with its default, its range and its meaning. docs/settings.md is generated from here."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from icm.config.adapt import AdaptSettings
from icm.config.exploration import Auto, ExplorationSettings, ReplaySettings, StopSettings
from icm.config.guidance import GuidanceSettings
from icm.config.labels import label as column_name
from icm.config.schedule import ScheduleSettings
from icm.config.section import Section
from icm.config.starts import EvaluationStarts, Starts
from icm.config.streams import Stream
from icm.errors import did_you_mean

Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Width = Annotated[int, Field(ge=1, le=16384)]
Key = Annotated[str, Field(coerce_numbers_to_str=True)]  # the parts of a Tuple are numbered
LeafKind = Literal["vector", "flags", "categories", "image", "words", "ignore"]
USUAL_GAMMA = 0.99


class Component(Section):
    """The user's own class or function, and the keyword arguments to call it with."""

    id: str
    kwargs: dict[str, Any] = Field({})

    @model_validator(mode="before")
    @classmethod
    def _expand_short_forms(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {"id": value}
        if isinstance(value, dict):
            spelled_out = {str(key).lower(): item for key, item in value.items()}
            if len(value) == 1 and "id" not in spelled_out:
                ((path, kwargs),) = value.items()
                return {"id": path, "kwargs": kwargs}
            return spelled_out
        return value

    @classmethod
    def accepted(cls) -> str:
        return "module:Name or {id: module:Name, kwargs: {...}}"


def keys_with_means(value: Any) -> Any:
    """env.info_keys as a mapping, if it was given as a name or a list of them."""
    keys = [value] if isinstance(value, str) else value
    listed = isinstance(keys, list | tuple) and all(isinstance(key, str) for key in keys)
    return dict.fromkeys(keys, "mean") if listed else value


class EnvSettings(Section):
    id: str = Field("MountainCar-v0", description="A registered id, `module:RegisteredId` or `module:callable`.")
    kwargs: dict[str, Any] = Field({}, description="Keyword arguments for the environment.")
    wrappers: tuple[Component, ...] = Field(
        (), description="Applied in order. A bare name is looked up in `gymnasium.wrappers`."
    )
    cost: Literal["auto", "cheap", "dear", "hardware"] = Field(
        "auto",
        description="[What a step costs](algorithm.md#what-a-step-costs). `hardware` forbids replays, walks and "
        "unasked trials. `auto` times the first steps, and saves its verdict.",
    )
    num_envs: int = Field(1, ge=1, le=4096, description="Copies of the environment, stepped together.")
    subprocesses: bool = Field(False, description="Step the copies in worker processes. Pays when steps are slow.")
    workers: int | None = Field(
        None, ge=1, description="How many such processes, at most: best, one for each core. null: one for each copy."
    )
    worker_timeout: float | None = Field(
        300.0, gt=0, description="Seconds for one step or reset, after which a worker counts as frozen. null: no limit."
    )
    max_episode_steps: int | None = Field(
        None, ge=1, description="Cut episodes off here, in place of the registered limit."
    )
    starts: Starts = Field(
        (), description="A [starts file](starts.md), or its list. Training draws each episode's start from it."
    )
    frame_stack: int = Field(1, ge=1, le=64, description="How many recent observations the agent sees.")
    footprints: bool = Field(
        False, description="Show the agent [what it has tried](algorithm.md#harder-tasks) from this very observation."
    )
    obs_kinds: dict[str, LeafKind] = Field(
        {}, description="Overrules how a part of the observation is read, by the name that `check` shows."
    )
    float_maps: bool = Field(True, description="Read small planes of floats from 0 to 1 as [a map](algorithm.md#maps).")
    read_text: bool = Field(
        True, description="Give the agent [the words](algorithm.md#words) of a `Text` space or a mission."
    )
    normalize_obs: bool = Field(True, description="Standardise vectors by their running statistics.")
    normalize_reward: bool | Auto = Field(
        "auto",
        description="Divide rewards by the standard deviation of their discounted sum. `auto` does, except that "
        "[the default method](algorithm.md) divides by the size of a large return.",
    )
    reward_weights: tuple[Annotated[float, Field(ge=-(10**9), le=10**9)], ...] = Field(
        (), description="For a vector reward: the weight of each component."
    )
    reward_gammas: tuple[Annotated[float, Field(ge=0, le=1)] | None, ...] = Field(
        (), description="The discount of each component. null, or none at all: `rollout.gamma`."
    )
    reward_names: tuple[str, ...] = Field((), description="What logs call them. Empty: 0, 1 and so on.")
    info_keys: dict[str, Literal["mean", "sum", "last"]] = Field(
        {}, description="Numbers in `info` to log, each with how an episode sums it up. A plain list means `mean`."
    )
    success_return: float | None = Field(
        None, description="An episode with this return or more succeeded, unless `info` says."
    )
    success_at: Literal["auto", "last", "any"] = Field(
        "auto",
        description="At which step `info` must report success. `auto`: `is_success` at the last, `success` at any.",
    )
    masks: Literal["auto", "info"] = Field(
        "auto", description="`info` takes masks from there alone, and ignores an observation's and `action_masks()`."
    )
    adapters: bool = Field(
        True,
        description="Adapt [known families](families.md), count `max_episode_steps` outside the wrappers, and read "
        "the reward from beneath `NormalizeReward`.",
    )
    strict_spaces: bool = Field(
        True, description="Read the spaces after a first reset, and refuse a transposed observation or changed actions."
    )
    coordinates: tuple[str, ...] = Field(
        ("auto",),
        description="The x and y of the report's heat maps, each like `obs.0`, `obs.key.1`, `info.x_position` or "
        "`env.agent_pos.0`. `auto` knows two-number observations and some grid worlds; `none` records nothing.",
    )

    @property
    def component_names(self) -> list[str]:
        return [column_name(name) for name in self.reward_names or range(len(self.reward_weights))]

    @field_validator("info_keys", mode="before")
    @classmethod
    def _means_by_default(cls, value: Any) -> Any:
        return keys_with_means(value)

    @model_validator(mode="after")
    def _one_for_each_component(self) -> Self:
        if self.reward_weights and not any(self.reward_weights):
            raise AssertionError("env.reward_weights are all 0. For curiosity alone, set curiosity.extrinsic_weight=0.")
        for name, given in (("reward_gammas", self.reward_gammas), ("reward_names", self.reward_names)):
            if given and len(given) != len(self.reward_weights):
                raise AssertionError(
                    f"env.{name} has {len(given)} item(s), and env.reward_weights {len(self.reward_weights)}. "
                    "Give one of each for every component of the reward."
                )
        for name, labels in (
            ("reward_names", self.component_names),
            ("info_keys", [*map(column_name, self.info_keys)]),
        ):
            if len(set(labels)) < len(labels):
                raise AssertionError(f"env.{name} must differ in their letters or digits, since they name columns.")
        return self

    @field_validator("coordinates")
    @classmethod
    def _two_paths(cls, value: tuple[str, ...]) -> tuple[str, ...]:
        words = tuple(item.lower() for item in value)
        if words in ((), ("none",), ("auto",)):
            return words if words == ("auto",) else ()
        if len(value) != 2 or not all(re.fullmatch(r"(obs|info|env)(\.\w+|\[-?\d+\])*", item) for item in value):
            raise AssertionError(
                f"env.coordinates must be auto, none, or two paths such as [obs.0, info.y], not {list(value)}."
            )
        return value


class RolloutSettings(Section):
    num_steps: int = Field(2048, ge=1, le=10**9, description="Steps in each environment between updates.")
    use_gae: bool = Field(True, description="GAE if true, n-step returns if false.")
    gamma: Share | Auto = Field(
        "auto",
        description="The discount. `auto`: 0.99, but [the replay critic](robots.md#what-is-chosen) may fit its own.",
    )
    gae_lambda: Share | Auto = Field(
        "auto",
        description="GAE's trace decay. `auto`: 0.95, and down to 0.8 where [each level is new](algorithm.md#levels).",
    )
    overlap: bool = Field(
        False, description="With no followers or walks, collect while [a second core](families.md#pictures) learns."
    )


class Convolution(Section):
    filters: int = Field(ge=1, le=2048)
    kernel: int = Field(ge=1, le=64)
    stride: int = Field(1, ge=1, le=64)
    padding: int = Field(0, ge=0, le=64)


class PolicySettings(Section):
    hidden: tuple[Width, ...] | Auto = Field(
        "auto",
        description="Layers of the actor and the critic. `auto`: two of 64, or of 128 with ReLU or 32 categories, "
        "or one of 256 after fine layers.",
    )
    activation: Literal["auto", "tanh", "relu"] = Field(
        "auto", description="Of the actor. `auto`: ReLU where the replay critic teaches it continuous actions."
    )
    actor_keys: tuple[Key, ...] = Field(
        (), description="The parts of a Dict observation that the actor reads. Empty: all."
    )
    critic_keys: tuple[Key, ...] = Field((), description="Those that the critic reads. Empty: all.")
    distribution: Literal["gaussian", "beta"] = Field(
        "gaussian", description="Of continuous actions. `beta` needs bounds, and never leaves them."
    )
    action_repeat: Annotated[int, Field(ge=1, le=1000)] | Auto = Field(
        "auto",
        description="For how many steps an action is held. `auto`: [by what a step changes](robots.md#what-is-chosen).",
    )
    break_loops: bool = Field(
        True,
        description="The judge may choose an agent that [tires of a choice which leads nowhere](algorithm.md#loops).",
    )
    log_std: float = Field(0.0, ge=-10, le=5, description="Starting log spread of Gaussian actions.")
    zero_is_absent: bool | Auto = Field(
        "auto",
        description="The first value of a category switches no input on. It suits grids that are mostly empty. "
        "`auto`: with 32 categories or more.",
    )
    grid_convolutions: bool = Field(
        False, description="Read a grid of categories with convolutions. It generalises better, and is slower."
    )
    centred_maps: bool = Field(True, description="Read a map [as it lies around the agent](algorithm.md#maps).")
    ram_bits: bool = Field(
        True, description="Read [an emulator's RAM](algorithm.md#cells) as bits, as well as amounts."
    )
    convolutions: Annotated[tuple[Convolution, ...], Field(max_length=32)] | Auto = Field(
        "auto",
        description="The layers for each image; `stride` and `padding` may be left out. `auto`: sized to fit. Empty: "
        "the same, but finer and slower on sides of 32 to 63.",
    )
    fine_images: bool = Field(
        True, description="With `auto` convolutions, sides of 64 or more get fine layers: wider, and less strided."
    )
    image_features: Width | None = Field(256, description="Outputs of the dense layer after them. null: no such layer.")
    image_activation: Literal["relu", "elu"] = Field("relu", description="Follows each of those layers.")
    standardize_images: bool = Field(
        False, description="Give each picture a mean of 0 and a spread of 1. It suits dim, dull scenes."
    )
    center_images: bool = Field(
        True, description="Subtract the mean picture of the first steps, and divide by their pixels' spread."
    )
    bfloat16: bool | Auto = Field(
        "auto", description="Train the layers for images in mixed precision. `auto`: on a CPU that has bfloat16."
    )
    encoder: Component | None = Field(None, description="Your own torch module, in place of the encoders.")
    memory: Literal["auto", "none", "gru", "lstm"] = Field(
        "auto",
        description="`auto` keeps [what proves to matter](algorithm.md#memory). `gru`, `lstm`: a recurrent layer.",
    )
    memory_size: Width = Field(64, description="Units of the recurrent layer.")
    sequence_length: int = Field(16, ge=1, description="Steps that gradients flow back through the memory.")
    previous_action: bool = Field(False, description="Feed the previous action to the memory.")

    @property
    def is_recurrent(self) -> bool:
        return self.memory in ("gru", "lstm")


class EstimatorSettings(Section):
    keys: tuple[Key, ...] = Field(
        (), description="The parts of the observation to estimate from the actor's stacked frames. Empty: no estimator."
    )
    hidden: tuple[Width, ...] = Field((128, 64), description="Layers of its two encoders.")
    latent_size: Width = Field(16, description="Size of the unit latent.")
    latent_weight: float = Field(1.0, ge=0, description="Weight of the latent's loss, beside the values' error.")
    prototypes: int = Field(32, ge=2, le=4096, description="What latents are assigned to.")
    iterations: int = Field(3, ge=1, le=100, description="Sinkhorn iterations of that assignment.")
    temperature: float = Field(0.1, gt=0, description="Softens the predicted assignment.")


class PPOSettings(Section):
    epochs: int = Field(10, ge=1, description="Passes over each rollout.")
    mini_batch_num: int = Field(32, ge=1, description="Minibatches in each pass.")
    lr: float = Field(3e-4, ge=0, description="Adam's starting rate.")
    lr_schedule: Literal["constant", "linear", "cosine", "adaptive"] = Field(
        "linear", description="How the rate falls to zero over `total_steps`; `adaptive` follows the KL instead."
    )
    target_kl: float | None = Field(
        None, gt=0, description="How far one update should move the policy. null: 0.01 if `adaptive`, else no target."
    )
    early_stop: bool | None = Field(
        None, description="End an update at 1.5 times that target. null: yes, unless the rate is `adaptive`."
    )
    clip: float = Field(0.2, gt=0, description="How far the probability ratio may move from 1.")
    value_clip: float | None = Field(None, gt=0, description="How far a value may move in one update.")
    value_coef: float = Field(0.5, ge=0, description="Weight of the value loss.")
    entropy_coef: float = Field(0.0, ge=0, description="Weight of the entropy bonus.")
    max_grad_norm: float | None = Field(0.5, gt=0, description="Longer gradients are scaled down to this.")
    normalize_advantage: bool = Field(True, description="Standardise advantages over each rollout.")
    advantage_floor: float = Field(
        0.01, ge=0, description="Their standard deviation counts as at least this share of the returns' size."
    )
    max_kl: float | None = Field(
        0.1, gt=0, description="With pictures, an update that ends at a larger KL is halved, up to five times."
    )
    noise_scale: bool = Field(False, description="Log the gradient noise scale, a guide to the batch size.")

    @property
    def kl_target(self) -> float | None:
        return self.target_kl or (0.01 if self.lr_schedule == "adaptive" else None)


class CuriositySettings(Section):
    kind: str = Field(
        "icm",
        description="`icm`, `rnd`, `disagreement`, `count`, `constant` (the episodic part alone), or your own "
        "`module:Class`. `none` is plain PPO, with no bonus of any sort.",
    )
    kwargs: dict[str, Any] = Field({}, description="Keyword arguments for your own class.")
    measure: Literal["doubt", "error"] = Field(
        "doubt", description="The bonus of `icm`: [what can still be learned](algorithm.md), or the forward error."
    )
    keys: tuple[Key, ...] = Field(
        (), description="The parts of a Dict observation that curiosity reads. Empty: all but a goal or footprints."
    )
    episodic: Literal["auto", "auto_places", "none", "first_visit", "elliptical", "places"] = Field(
        "auto",
        description="Multiplies the bonus by how new the next observation is within its episode. `auto`: "
        "for `icm` and `constant`, by a first visit to its [cell](algorithm.md#cells). `auto_places`: times `places`.",
    )
    ridge: float = Field(0.1, gt=0, description="The regulariser of `episodic: elliptical`.")
    place_size: int = Field(8, ge=2, le=1024, description="How many numbers `places` describes a place by.")
    place_span: int = Field(32, ge=1, le=10**9, description="It takes observations this many steps apart as one place.")
    noveld: float | None = Field(
        None, ge=0, le=1, description="Subtract this share of the previous step's novelty, as NovelD does."
    )
    scale: Amount | Auto = Field(
        "auto", description="Multiplies the normalised bonus. `auto`: 0.1 in the default method, and otherwise 0.01."
    )
    clip: float = Field(1.0, gt=0, description="The scaled bonus is clipped to plus or minus this.")
    normalize: Literal["none", "scaled", "centred", "auto"] = Field(
        "auto",
        description="`scaled` divides by the running spread; `centred` standardises each rollout. `auto`: `centred`.",
    )
    decay: Share | Auto = Field(
        "auto",
        description="The share of the run over which the scale falls to zero. 0: no decay. `auto`: 1, or 0 "
        "with no reward.",
    )
    yields: bool | Auto = Field(
        "auto", description="Shrink the scale by the share of the last 100 episodes that succeeded. `auto`: no."
    )
    value_head: bool = Field(False, description="Give the bonus a value of its own, rather than add it to the reward.")
    gamma: float | None = Field(None, ge=0, le=1, description="That value's discount. null: `rollout.gamma`.")
    across_episodes: bool = Field(False, description="Let that value's returns run on past an episode's end.")
    extrinsic_weight: float = Field(1.0, ge=0, description="Multiplies the reward. 0 is pure curiosity.")
    features: Literal["inverse", "random", "raw"] = Field(
        "inverse", description="Learned by the inverse model, fixed at random, or the observation itself."
    )
    feature_size: Width | None = Field(
        32, description="Size of learned or random features. null: the encoder's outputs as they are."
    )
    normalize_features: bool = Field(
        True, description="Give each observation's features the same length, so that their size is no surprise."
    )
    small_encoder: bool = Field(
        True, description="Read pictures with small layers, whatever `policy.convolutions` and `image_features` are."
    )
    replay: int = Field(
        16384, ge=0, le=10**9, description="Old transitions that the ICM keeps learning from, if there are no pictures."
    )
    hidden: tuple[Width, ...] = Field((64,), description="Layers of the encoder, and of each model.")
    ensemble_size: int = Field(5, ge=2, le=64, description="Forward models of `disagreement`.")
    forward_weight: float = Field(
        0.2, ge=0, le=1, description="Weight of the forward loss; the inverse loss gets the rest."
    )
    forward_trains_encoder: bool = Field(
        False, description="Let the forward loss reach the encoder, as in the original paper."
    )
    lr: float = Field(2e-3, ge=0, description="Adam's rate for the curiosity model.")
    epochs: int = Field(1, ge=1, description="Passes over each rollout.")
    batch_size: int = Field(128, ge=1, description="Transitions in each minibatch.")
    learn_steps: int | None = Field(None, ge=0, description="The models stop learning after this step. null: never.")

    @property
    def own_class(self) -> str | None:
        """The import path of the user's own bonus, if `kind` is one."""
        return None if self.kind.isidentifier() else self.kind

    @property
    def learns_places(self) -> bool:
        return self.episodic in ("places", "auto_places")

    @field_validator("kind", mode="before")
    @classmethod
    def _known_kind(cls, value: Any) -> Any:
        kinds, word = ("none", "icm", "rnd", "disagreement", "count", "constant"), str(value).strip().lower()
        if word not in kinds and not re.fullmatch(r"[\w.]+[:.][\w.]+", word):
            raise AssertionError(
                f"curiosity.kind must be one of {', '.join(kinds)}, or module:Class, not {value!r:.40}."
                + did_you_mean(word, kinds)
            )
        return word if word in kinds else value

    @field_validator("normalize", mode="before")
    @classmethod
    def _either_spelling(cls, value: Any) -> Any:
        return "centred" if isinstance(value, str) and value.lower() == "centered" else value


class ImitationSettings(Section):
    dataset: str | None = Field(None, description="A Minari dataset [to learn from](datasets.md#learning-from-one).")


class CheckpointSettings(Section):
    every_steps: int = Field(100_000, ge=1, description="Steps between checkpoints. One ends every run too.")
    keep: int = Field(3, ge=1, description="How many of the newest to keep, besides the best.")


class EvaluationSettings(Section):
    every_steps: int | None = Field(
        None, ge=1, description="Steps between evaluations during training. null: none, or each round of `adapt`."
    )
    episodes: int = Field(10, ge=1, description="Episodes in each of them.")
    starts: EvaluationStarts = Field(
        (), description="Play one episode from each of these instead. Empty: `env.starts`."
    )
    max_steps: int | None = Field(
        None, ge=1, description="Cuts off an evaluated episode. null: 30,000, or the task's limit if higher."
    )
    gif: bool = Field(False, description="Add a GIF of one episode to TensorBoard at each of them.")


class Settings(Section):
    env: EnvSettings = EnvSettings()
    seed: int = Field(0, ge=0, lt=2**63, description="Every random stream of the run derives from it.")
    total_steps: int = Field(
        500_000, ge=1, le=10**15, description="Steps over all environments, replays included, to the end of a rollout."
    )
    objective: Literal["return", "success"] = Field(
        "return", description="What [the judge](algorithm.md#the-judge) ranks by. The other breaks ties."
    )
    engine: Literal["auto", "compiled", "torch"] = Field(
        "auto", description="`auto` takes the compiled engine wherever it can run."
    )
    device: str = Field("auto", description="`auto`, `cpu`, `cuda`, `cuda:N` or `mps`.")
    cuda_graphs: bool = Field(
        True, description="On a GPU, replay acting and minibatches as [CUDA graphs](architecture.md#gpus)."
    )
    threads: Annotated[int, Field(ge=1, le=1024)] | Auto = Field(
        "auto",
        description="`auto` [uses free cores](architecture.md#threads). A number is for torch and BLAS.",
    )
    init_from: str | None = Field(None, description="A run folder, or agent file, whose weights this run starts from.")
    label: str | None = Field(
        None, max_length=200, coerce_numbers_to_str=True, description="What reports and trackers call these settings."
    )
    trackers: tuple[Literal["mlflow", "wandb"], ...] = Field(
        (), description="Where scalars and settings [go](runs.md#trackers), besides TensorBoard."
    )
    rollout: RolloutSettings = RolloutSettings()
    policy: PolicySettings = PolicySettings()
    estimator: EstimatorSettings = EstimatorSettings()
    ppo: PPOSettings = PPOSettings()
    guidance: GuidanceSettings = GuidanceSettings()
    imitation: ImitationSettings = ImitationSettings()
    curiosity: CuriositySettings = CuriositySettings()
    exploration: ExplorationSettings = ExplorationSettings()
    replay: ReplaySettings = ReplaySettings()
    schedule: ScheduleSettings = ScheduleSettings()
    stop: StopSettings = StopSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    adapt: AdaptSettings = AdaptSettings()

    @property
    def torch_threads(self) -> int:
        """More would sum in another order, and so change the weights."""
        return 1 if self.threads == "auto" else self.threads

    @property
    def cores(self) -> int:
        """That a run needs."""
        env = self.env
        return max(self.torch_threads, min(env.num_envs, env.workers or env.num_envs) if env.subprocesses else 1)

    @property
    def steps_per_update(self) -> int:
        return self.rollout.num_steps * self.env.num_envs

    @property
    def gamma(self) -> float:
        return USUAL_GAMMA if self.rollout.gamma == "auto" else self.rollout.gamma

    @property
    def has_default_method(self) -> bool:
        """Whether what is `auto` comes on. Another bonus, a model or a vector reward gets plain PPO around it."""
        return self.curiosity.kind in ("icm", "constant") and not (self.adapt.model or self.env.reward_weights)

    def is_on(self, switch: bool | str) -> bool:
        """For a part of that method that learns from the reward."""
        return self.has_default_method and self.curiosity.extrinsic_weight > 0 if switch == "auto" else bool(switch)

    @property
    def streams(self) -> list[Stream]:
        """The environment's reward comes first, a stream for each component. The bonus is added to the last stream."""
        curiosity, gamma, env = self.curiosity, self.gamma, self.env
        components = zip(env.component_names, env.reward_gammas or [None] * len(env.reward_weights), strict=True)
        streams = [Stream(f"reward_{name}", gamma if own is None else own) for name, own in components]
        streams = streams or [Stream("reward", gamma)]
        if curiosity.kind != "none" and curiosity.value_head:
            bonus_gamma = gamma if curiosity.gamma is None else curiosity.gamma
            streams.append(Stream("bonus", bonus_gamma, curiosity.across_episodes))
        return streams

    @property
    def total_updates(self) -> int:
        return -(-self.total_steps // self.steps_per_update)

    @property
    def updates_per_round(self) -> int:
        return -(-self.adapt.every_steps // self.steps_per_update)

    @property
    def steps_between_evaluations(self) -> int | None:
        each_round = self.updates_per_round * self.steps_per_update if self.adapt.model else None
        return self.evaluation.every_steps or each_round

    @field_validator("device")
    @classmethod
    def _known_device(cls, value: str) -> str:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", value.lower()):
            raise AssertionError(f"device must be auto, cpu, cuda, cuda:N or mps, not {value!r}.")
        return value.lower()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        # An AssertionError's text reaches the user as it is; see SettingsDraft.resolve.
        if self.ppo.mini_batch_num > self.steps_per_update:
            raise AssertionError(
                f"ppo.mini_batch_num must be between 1 and the {self.steps_per_update} steps of a rollout "
                f"(rollout.num_steps x env.num_envs), not {self.ppo.mini_batch_num}."
            )
        if self.ppo.early_stop and self.ppo.kl_target is None:
            raise AssertionError("ppo.early_stop needs ppo.target_kl, such as 0.01.")
        if self.ppo.lr_schedule == "adaptive" and self.ppo.epochs == 1 == self.ppo.mini_batch_num:
            raise AssertionError("An adaptive rate needs a second step to measure the KL at: raise ppo.epochs.")
        if self.ppo.noise_scale and self.ppo.mini_batch_num < 2:
            raise AssertionError("ppo.noise_scale compares minibatches: set ppo.mini_batch_num to at least 2.")
        if self.estimator.keys and self.env.frame_stack < 2:
            raise AssertionError("estimator.keys are estimated from a history: set env.frame_stack to 2 or more.")
        if self.policy.previous_action and not self.policy.is_recurrent:
            raise AssertionError("policy.previous_action feeds the memory: set policy.memory to gru or lstm.")
        if self.curiosity.kind == "none" and self.curiosity.extrinsic_weight == 0:
            raise AssertionError("curiosity.extrinsic_weight=0 with curiosity.kind=none leaves no reward at all.")
        if not self.curiosity.value_head and (self.curiosity.across_episodes or self.curiosity.gamma is not None):
            raise AssertionError("curiosity.gamma and curiosity.across_episodes need curiosity.value_head=true.")
        if (self.curiosity.kind, self.curiosity.episodic) == ("constant", "none"):
            raise AssertionError("curiosity.kind=constant is the episodic part alone: set curiosity.episodic too.")
        if self.evaluation.gif and self.steps_between_evaluations is None:
            raise AssertionError("evaluation.gif needs evaluation.every_steps, which says when to record.")
        if self.rollout.overlap and (self.stop.success_rate or self.adapt.model):
            raise AssertionError("--until-solved and adapt step between rollouts: set rollout.overlap=false.")
        if self.env.cost == "hardware" and True in (self.exploration.returning, self.exploration.backward_starts):
            raise AssertionError(
                "env.cost=hardware forbids the replays of exploration.returning and backward_starts. "
                "If they are safe here, set env.cost=dear."
            )
        if self.env.workers and not self.env.subprocesses:
            raise AssertionError("env.workers counts worker processes: set env.subprocesses=true too.")
        if self.adapt.model and self.env.subprocesses:
            raise AssertionError("adapt.model is corrected within one process: set env.subprocesses=false.")
        return self
