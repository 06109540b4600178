"""What to say about things that are passed for a Gymnasium environment, and are not one."""

from typing import Any

import gymnasium as gym

# Shimmy takes only the old package's spaces, so it cannot help a gymnasium.Env.
OLD_API_ADVICE = (
    "It looks like the old Gym API. Let reset(self, *, seed=None, options=None) return (obs, info), "
    "and step return (obs, reward, terminated, truncated, info)."
)


def _packages(thing: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(thing).__mro__}


def is_batched(thing: Any) -> bool:
    return isinstance(thing, gym.vector.VectorEnv) or any(kind.__name__ == "VecEnv" for kind in type(thing).__mro__)


def remedy_for(thing: Any) -> str | None:
    """How to make an environment of another library's, or None if it is no such thing."""
    if is_batched(thing):
        return "A vector environment must come from the factory itself, with its own wrappers."
    if "pettingzoo" in _packages(thing):
        return "It has several agents. Wrap it so that one agent acts, as a gymnasium.Env."
    if hasattr(thing, "observation_spec") and hasattr(thing, "action_spec"):
        if hasattr(thing, "physics"):
            return "It follows dm_env: pip install shimmy, and return shimmy.DmControlCompatibilityV0(env) instead."
        return (
            "It follows dm_env. Wrap it in a gymnasium.Env whose step turns the TimeStep t into "
            "(t.observation, t.reward, t.last() and t.discount == 0, t.last(), {})."
        )
    if "gym" in _packages(getattr(thing, "action_space", None)) and not isinstance(thing, gym.Env):
        return (
            "It is of the old Gym: pip install shimmy, and return shimmy.GymV26CompatibilityV0(env=env), with "
            "disable_env_checker=True in any gym.make. If step returns 4 values, use GymV21CompatibilityV0, "
            "which needs a method seed(seed)."
        )
    if hasattr(thing, "step") and not isinstance(thing, gym.Env):
        return "Make it a subclass of gymnasium.Env, with spaces from gymnasium."
    return None


def space_problem(env: gym.Env) -> str | None:
    """What is wrong with the types of the environment's spaces, if anything."""
    for name in ("observation_space", "action_space"):
        space = getattr(env, name, None)
        if "gym" in _packages(space):
            return f"takes its `{name}` from the old gym package. Import spaces from gymnasium instead."
        if not isinstance(space, gym.Space):
            return f"has no Gymnasium `{name}`. Set it in __init__ or in reset."
    return None
