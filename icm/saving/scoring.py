"""What makes two returns comparable: the same task, measured in the same way."""

import zlib
from functools import lru_cache
from operator import attrgetter

from icm.config import Settings
from icm.config.loading import settings_from_yaml

# Any of these can change what a return means.
TASK_KEYS = ("env.id", "env.kwargs", "env.wrappers", "env.max_episode_steps", "env.starts", "env.reward_weights")
_EVALUATION_KEYS = ("evaluation.starts", "evaluation.max_steps")


def score_kind(settings: Settings) -> str:
    """Equal for checkpoints whose scores may be ranked."""
    evaluated = settings.steps_between_evaluations is not None
    values = attrgetter(*TASK_KEYS, *(_EVALUATION_KEYS if evaluated else ()))(settings)
    return f"{'evaluation' if evaluated else 'training'} #{zlib.crc32(ascii(values).encode()):08x}"


@lru_cache(maxsize=8)
def saved_score_kind(saved_settings: str) -> str:
    return score_kind(settings_from_yaml(saved_settings, "the checkpoint's settings"))
