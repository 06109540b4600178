"""Refusing models that cannot fit in memory, before any of them is built. The estimates are lower bounds."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from icm.config import Settings
from icm.curiosity.inputs import curious_keys
from icm.envs.spaces.observations import ObservationLayout
from icm.errors import InputError
from icm.nets.encoders import hidden_sizes
from icm.system.resources import available_memory, format_bytes

# A gradient and Adam's two moments; then all but the gradient in the last update's copy, and twice as that is saved.
BYTES_PER_WEIGHT = 4 * (4 + 3 * 3)
BYTES_PER_ELLIPSE_VALUE = 8 * 4
Need = tuple[float, str]  # bytes, and the remedy if they are the most


def require_room_for_models(layout: ObservationLayout | None, settings: Settings) -> None:
    """Without a layout, for what the settings alone decide. Thousands of environments take a while to open."""
    needs = [*_ellipse_needs(settings)]
    if layout:
        needs += [*_policy_needs(layout, settings), *_curiosity_needs(layout, settings)]
    needed, available = sum(size for size, _ in needs), available_memory()
    if needed > available:
        raise InputError(
            f"Training and saving these models needs at least {format_bytes(needed)} of memory, and "
            f"{format_bytes(available)} is free. {max(needs)[1]}"
        )


def _policy_needs(layout: ObservationLayout, settings: Settings) -> Iterator[Need]:
    for name in ("actor_keys", "critic_keys"):
        frames = 1 if settings.estimator.keys else layout.frames
        read = layout.only(getattr(settings.policy, name), f"policy.{name}", frames)
        yield from _layer_needs(read, settings, hidden_sizes(layout, settings.policy), "policy.hidden")


def _curiosity_needs(layout: ObservationLayout, settings: Settings) -> Iterator[Need]:
    own = settings.curiosity
    if own.kind == "none":
        return
    read = layout.only(curious_keys(layout, own), "curiosity.keys", layout.frames)
    has_features = own.kind in ("icm", "disagreement") or own.episodic == "elliptical"
    as_they_are = own.features == "raw" or own.feature_size is None
    if own.kind == "rnd" or own.learns_places or (has_features and (as_they_are or own.features == "inverse")):
        yield from _layer_needs(read, settings, own.hidden, "curiosity.hidden")
    if has_features and as_they_are and not settings.policy.encoder:
        rows = min(settings.steps_per_update, 4096) if read.vector_size < 512 else 16
        yield 4 * 3 * rows * _inputs(read), "Set curiosity.feature_size, and features that are not raw."


def _ellipse_needs(settings: Settings) -> Iterator[Need]:
    own = settings.curiosity
    key = "place_size" if own.learns_places else "feature_size" if own.episodic == "elliptical" else None
    if own.kind == "none" or (key == "feature_size" and own.features == "raw"):
        return
    if key and (size := getattr(own, key)):
        yield (
            BYTES_PER_ELLIPSE_VALUE * settings.env.num_envs * size**2,
            f"Each environment keeps a matrix of {size:,} by {size:,}: lower curiosity.{key} or env.num_envs.",
        )


def _inputs(layout: ObservationLayout) -> int:
    return layout.vector_size + int(layout.code_counts.sum())


def _layer_needs(layout: ObservationLayout, settings: Settings, hidden: Sequence[int], key: str) -> Iterator[Need]:
    yield BYTES_PER_WEIGHT * sum(inputs * outputs for inputs, outputs in pairwise(hidden)), f"Lower {key}."
    if settings.policy.encoder or not hidden:
        return
    remedy = f"The observation has {layout.vector_size:,} numbers. Shrink it, or lower the first of {key}."
    name = next((leaf.name for leaf in layout.leaves if leaf.kind == "categories"), None)
    if name and (categories := int(layout.code_counts.sum())) > layout.vector_size:
        remedy = (
            f"Each of the observation's {categories:,} categories takes a row of weights. Split it into parts, as "
            f"with MultiDiscrete, or if they are amounts, say so: --set 'env.obs_kinds={{{name}: vector}}'"
        )
    yield BYTES_PER_WEIGHT * _inputs(layout) * hidden[0], remedy
