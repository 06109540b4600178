"""The judge and the shares, on players whose scores are given."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from icm.config.constants import CONSTANTS
from icm.envs.stepping.routes import Ending
from icm.learners.adoption import proven_follower
from icm.learners.judge import Judge
from icm.learners.players import Estimate, Player
from icm.learners.shares import Gains, chances_of_being_best, divide
from icm.rollout.course import Outcome


class Scripted(Player):
    """`result` maps a seed to a return and a success. Its one weight says who it is."""

    def __init__(self, name, result=None, shown=()):
        super().__init__(name, torch.nn.ParameterDict({"id": torch.tensor(float(len(RESULTS)))}), None)
        RESULTS.append(result)
        for score in shown:
            self.scores.add(0, (score, 0))

    def decider(self, course, rng=None):
        return RESULTS[int(self.policy["id"])]


RESULTS = []


class Field:
    """A course on which every episode is ten steps."""

    copies = 1

    def __init__(self, steps_left=10**6):
        self.step, self.steps_left, self.seeds = 0, steps_left, []

    def play(self, result, most_steps, seed):
        steps = min(10, self.steps_left)
        self.step, self.steps_left = self.step + steps, self.steps_left - steps
        self.seeds.append(seed)
        episode_return, success = result(seed)
        ending = Ending({}, False, episode_return, 10, success, {}) if steps == 10 else None
        return [Outcome(episode_return, steps, ending)]


def winner(*matches, objective="return", steps=2000):
    judge = Judge(Scripted("agent"), objective, 0)
    for players in matches:
        judge.hold_match(Field(), players, steps, 100, last=False)
    return judge.verdict.source


def sure(value, success=False):
    return lambda seed: (value, success)


def test_the_best_so_far_stays_the_agent():
    assert winner([Scripted("good", sure(2)), Scripted("poor", sure(1))], [Scripted("later", sure(1.5))]) == "good"
    assert winner([Scripted("good", sure(2))], [Scripted("poor", sure(1)), Scripted("better", sure(3))]) == "better"


def test_shared_seeds_show_a_small_gain_beneath_a_large_spread_of_starts():
    usual, better = (lambda seed, gain=gain: (1000.0 * (seed % 7) + gain, False) for gain in (0, 1))
    assert winner([Scripted("usual", usual), Scripted("better", better)]) == "better"


def test_a_lucky_streak_does_not_outweigh_the_disasters_of_training():
    def safe():
        return Scripted("safe", lambda seed: (float(seed % 5 < 3), False))

    assert winner([safe(), Scripted("reckless", sure(1), shown=[1] * 9 + [-1000])]) == "safe"
    assert winner([safe(), Scripted("reliable", sure(1), shown=[1] * 9 + [0])]) == "reliable"


@pytest.mark.parametrize(("objective", "best"), [("return", "rich"), ("success", "sound")])
def test_the_objective_ranks_and_the_other_figure_breaks_ties(objective, best):
    players = [Scripted("both poor", sure(1)), Scripted("rich", sure(2)), Scripted("sound", sure(1, True))]
    assert winner(players, objective=objective) == best
    assert winner([players[0], players[2]]) == "sound"


@pytest.mark.parametrize(("steps", "kept"), [(40, "old"), (400, "new")])
def test_an_equal_with_a_worse_record_replaces_the_agent_only_after_enough_rounds(steps, kept):
    assert winner([Scripted("old", sure(1), [1])], [Scripted("new", sure(1), [0])], steps=steps) == kept


@pytest.mark.parametrize(("steps", "best"), [(200, "sound"), (2000, "quick")])
def test_a_short_tie_is_not_broken_against_the_record(steps, best):
    players = [Scripted("sound", sure(0, True), [1] * 30), Scripted("quick", sure(1, True), [1, 1, 0] * 10)]
    assert winner(players, objective="success", steps=steps) == best


def test_two_lucky_rounds_do_not_put_out_a_sure_gain():
    def gambler(name):
        luck = iter([10, 10] + [-10, -10, 10] * 100)
        return Scripted(name, lambda seed: (next(luck), False), [-10, -10, 10] * 5)

    assert winner([Scripted("sure", sure(1), [1] * 15), gambler("one"), gambler("another")]) == "sure"


def test_a_round_that_the_runs_end_cuts_short_does_not_count():
    judge, field = Judge(Scripted("agent"), "return", 0), Field(steps_left=35)
    judge.hold_match(field, [Scripted("a", sure(1)), Scripted("b", sure(1))], 1000, 100, last=True)
    assert (judge.verdict.episodes, field.seeds) == (1, [0, 0, 1, 1])


@given(st.lists(st.floats(0.01, 1), min_size=3, max_size=3), *[st.floats(0, 0.75)] * 2, st.floats(0, 0.1))
def test_shares_sum_to_one_and_leave_the_curious_policy_its_own(weights, to_curious, walks, trials):
    chances = dict(zip(("curious", "replay", "clone"), np.divide(weights, sum(weights)), strict=True))
    shares = divide(chances, {"curious": to_curious}, walks, trials)
    assert sum(shares.values()) == pytest.approx(1) and min(shares["replay"], shares["clone"]) > 0.02
    assert shares["curious"] >= CONSTANTS.curious_share


def test_a_clear_leader_gets_every_chance_and_equals_share_theirs():
    rng, even = np.random.default_rng(0), Estimate(0, 0, 9)
    assert chances_of_being_best({"a": Estimate(1, 0.01, 9), "b": even}, rng) == {"a": 1, "b": 0}
    assert chances_of_being_best({"a": even, "b": even, "new": None}, rng) == dict.fromkeys(("a", "b", "new"), 1 / 3)


def test_a_learner_that_trails_for_long_gets_less_arithmetic_until_a_find():
    gains, patience, trailing = Gains(), CONSTANTS.patience, {"replay": 0.0}
    gains.note(0, Estimate(0, 0, 9), 1, trailing)
    assert [gains.effort("replay", step * patience) for step in (1, 4)] == [1, 0.25]
    gains.note(4 * patience, Estimate(0, 0, 9), 50, trailing)
    assert gains.effort("replay", 4 * patience) == 1 and gains.stall(8 * patience) == 0.75


@pytest.mark.parametrize(("score", "is_adopted"), [(0.9, True), (0.5, False)])
def test_only_a_follower_near_the_best_episode_is_adopted(score, is_adopted):
    curious, follower = Scripted("curious", shown=[0] * 8), Scripted("clone", shown=[score] * 8)
    assert (proven_follower(curious, [follower], Gains(0.0, 1.0), 1) is follower) == is_adopted


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("streak", [2, 5, 9])
def test_a_gamble_on_a_lucky_streak_does_not_put_out_a_sure_gain(streak, last):
    """It pays 130 six times in ten and otherwise costs 190, which is worth 2 beside a sure 32."""
    draws = iter([130] * streak + [-190, -190, 130, 130, 130] * 200)
    gamble = Scripted("clone", lambda seed: (next(draws), False), shown=[-190, -190, 130, 130, 130] * 20 + [130] * 5)
    safe, judge = Scripted("replay", sure(32), shown=[32] * 20), Judge(Scripted("agent"), "return", 0)
    judge._saw_luck = True
    judge.hold_match(Field(), [safe, gamble], 2000, 100, last)
    assert judge.verdict.source == "replay"
