"""When the default method looks for more to read in its episodes, and what it then tells the user."""

import math

from icm.config import Settings
from icm.config.constants import CONSTANTS
from icm.envs.spaces.readings import EARLIER, EVER, FIRST, LATEST, Readings
from icm.experience.hidden_levels import tries_worth_keeping
from icm.experience.maps import centred_maps
from icm.experience.meanings import named_squares
from icm.experience.recall import MOST_SLOTS, Past, leaf_columns, slots_for_moves, slots_for_the_reward
from icm.experience.store import Experience
from icm.learners.team import Team
from icm.nets.policy import Policy

GROWTH = 1.5  # of the run between two searches
EARLY_EPISODES = 50
KINDS = {FIRST: "the first value", LATEST: "the latest value", EVER: "all sightings", EARLIER: "recent values"}


def fits_readings(policy: Policy, settings: Settings) -> bool:
    """Where every network reads the whole of one frame, and no part of the user's depends on that."""
    layout, own = policy.spaces.observations, settings.policy
    is_plain = layout.frames == 1 and not (layout.images or layout.goals or policy.memory or policy.estimator)
    return is_plain and not (own.encoder or own.actor_keys or own.critic_keys or settings.env.footprints)


def more_readings(team: Team, settings: Settings, before: int, step: int) -> tuple[Readings, str] | None:
    """All that are then read, and why. The update has taken the run from `before` to `step`."""
    experience, own, warm_up = team.experience, settings.policy, CONSTANTS.warm_up_steps
    now, verdict = experience.spaces.observations.readings, team.judge.verdict
    is_first = before < warm_up <= step
    is_due = is_first or (before >= warm_up and int(math.log(step, GROWTH)) > int(math.log(before, GROWTH)))
    is_solved = not is_first and verdict and (verdict.success_rate or 0) >= CONSTANTS.solved  # luck only delays it
    if not is_due or is_solved or 2 * step > settings.total_steps:
        return None
    maps = centred_maps(experience) if is_first and own.centred_maps and not own.grid_convolutions else []
    named = [] if now.named else named_squares(experience)
    slots, tries = [], []
    if own.memory == "auto" and (past := Past.of(experience)):
        slots = (is_first and slots_for_moves(experience, past)) or slots_for_the_reward(experience, past)
        is_early = step <= max(CONSTANTS.patience, EARLY_EPISODES * team.ledger.usual_episode)
        if not now.tries and is_early and (cells := team.explorer.cells):  # later, beginning again loses too much
            steady = cells.columns.discrete & ~(cells.clock | cells.noise)
            tries = list(filter(None, [tries_worth_keeping(experience, past, steady)]))
    if set(slots) <= set(now.slots) or len(now.slots) + len(slots) > MOST_SLOTS:
        slots = []
    reasons = ["The map shows the agent, so it is read as it lies around that square."] * bool(maps)
    reasons += ["Each level is seen only in part, so a memory keeps what has been tried where."] * bool(tries)
    if named:
        count = sum(len(one.words) for one in named)
        reasons.append(f"{count} words of the text name things on the map, so the squares that they mean are marked.")
    if slots:
        names = ", ".join(dict.fromkeys(_name_of(slot.column, experience) for slot in slots))
        reasons.append(
            f"The past tells what the present does not, so a memory keeps {KINDS[slots[0].kind]} of {names}."
        )
    readings = Readings((*now.slots, *slots), (*now.maps, *maps), (*now.named, *named), (*now.tries, *tries))
    return (readings, " ".join(reasons)) if reasons else None


def _name_of(column: int, experience: Experience) -> str:
    leaves = experience.spaces.observations.leaves
    return next((f"'{leaf.name}'" for leaf in leaves if column in leaf_columns(leaf, experience)), "the action")
