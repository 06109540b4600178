"""From an id as the user typed it to a registered environment or a callable."""

import contextlib
import importlib.util
import io
import re
import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from icm.errors import InputError, did_you_mean
from icm.system.imports import import_callable, import_module, require_extra


class Family(NamedTuple):
    """Environments that importing `module` registers, or else calling its function `registrar`."""

    extra: str
    module: str
    markers: tuple[str, ...]  # an id that holds one of these belongs to the family
    needs: tuple[str, ...] = ()  # the packages that the extra brings, if not just the module's own
    registrar: str | None = None

    @property
    def packages(self) -> tuple[str, ...]:
        return self.needs or (self.module.partition(".")[0],)

    def register(self) -> None:
        # Gymnasium-Robotics prints its news, and dm_control warns that there is no screen.
        with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            module = import_module(self.module)
            if self.registrar:
                getattr(module, self.registrar)()


_ROBOTS = ("pointmaze", "antmaze", "adroithand", "handreach", "handmanipulate", "frankakitchen")
_FETCH = ("fetchreach", "fetchpush", "fetchpick", "fetchslide")
_PANDA = ("pandareach", "pandapush", "pandapick", "pandaslide", "pandastack", "pandaflip")
# These are also searched for an id that holds no marker.
SEARCHED_FAMILIES = (
    Family("minigrid", "minigrid", ("minigrid-", "babyai-")),
    Family("atari", "ale_py", ("ale/", "noframeskip-")),
    Family("vizdoom", "vizdoom.gymnasium_wrapper", ("vizdoom",)),
    Family("mo", "mo_gymnasium", ("mo-", "deep-sea-treasure", "fruit-tree", "minecart")),
    Family("robotics", "gymnasium_robotics", _ROBOTS + _FETCH),
)
FAMILIES = (
    *SEARCHED_FAMILIES,
    Family("dm-control", "shimmy", ("dm_control/",), ("shimmy", "dm_control")),
    Family("bsuite", "icm.envs.families.bsuite", ("bsuite/",), ("bsuite",), "register_envs"),
    Family("minatar", "minatar.gym", ("minatar/",), registrar="register_envs"),
    Family("minihack", "minihack", ("minihack-",), ("minihack", "nle", "pkg_resources")),
    Family("panda", "panda_gym", _PANDA),
    Family("crafter", "icm.envs.families.crafter", ("crafterreward", "crafternoreward"), ("crafter",), "register_envs"),
)
# Gymnasium registers these whether or not their simulator is installed: entry point -> extra, modules.
SIMULATORS = {
    "gymnasium.envs.mujoco": ("mujoco", ("mujoco", "imageio")),
    "gymnasium.envs.box2d": ("box2d", ("Box2D", "pygame")),
}
JOINTED_ROBOTS = tuple(
    f"gymnasium_robotics.envs.{name}" for name in ("fetch", "shadow_dexterous_hand", "franka_kitchen")
)


def find_env(env_id: str) -> tuple[str, EnvSpec | Callable[..., Any]]:
    """The id in its exact spelling, and what it names."""
    module_name, colon, name = env_id.rpartition(":")
    if colon:
        module = import_module(module_name)
        if name not in gym.registry and hasattr(module, name.partition(".")[0]):
            return env_id, import_callable(env_id)
        spec = _look_up(name)
        if spec is None:
            hint = did_you_mean(name, [*dir(module), *gym.registry])
            raise InputError(f"Module '{module_name}' neither defines nor registers '{name}'.{hint}")
    else:
        spec = _look_up(name) or _look_up_in_families(name)
    for prefix, (extra, modules) in SIMULATORS.items():
        for needed in modules if str(spec.entry_point).startswith(prefix) else ():
            require_extra(needed, extra, spec.id)
    if str(spec.entry_point).startswith(JOINTED_ROBOTS):
        _require_older_mujoco(spec.id)
    return f"{module_name}{colon}{spec.id}", spec


def _require_older_mujoco(env_id: str) -> None:
    """With a newer one, building the task ends in a bare AssertionError. The `robotics` extra has the same bound."""
    if _release("mujoco") >= (3, 12) and _release("gymnasium-robotics") <= (1, 4, 2):
        raise InputError(
            f"{env_id} needs mujoco 3.11 or older, not {version('mujoco')}. "
            "In the icm checkout, run: pip install '.[robotics]'"
        )


def _release(package: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version(package))[:3])


def _look_up(name: str) -> EnvSpec | None:
    """The exact id, else that id in another letter case, else its newest version if it has none."""
    if name in gym.registry:
        return gym.registry[name]
    matches = [
        spec
        for env_id, spec in gym.registry.items()
        if name.lower() in (env_id.lower(), env_id.lower().removesuffix(f"-v{spec.version}"))
    ]
    return max(matches, key=lambda spec: spec.version or 0, default=None)


def _look_up_in_families(name: str) -> EnvSpec:
    claimed = [family for family in FAMILIES if any(marker in name.lower() for marker in family.markers)]
    for family in claimed:
        for package in family.packages:
            require_extra(package, family.extra, name)
    for family in claimed or SEARCHED_FAMILIES:
        if all(map(importlib.util.find_spec, family.packages)):
            family.register()
    spec = _look_up(name)
    if spec is None:
        other_version = _look_up(name.rpartition("-v")[0])
        hint = did_you_mean(name, [other_version.id] if other_version else gym.registry)
        raise InputError(f"There is no environment '{name}'.{hint or ' Write your own as module:Class.'}")
    return spec
