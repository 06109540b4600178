"""The judge plays the policies' likeliest actions on shared seeds, and keeps the best so far. That is the agent."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from icm.config.constants import CONSTANTS
from icm.experience.best import ranking, returns_and_successes
from icm.learners.players import Player
from icm.rollout.course import Course
from icm.system.seeding import episode_seed

AGENT = "agent"
MatchScores = dict[tuple[str, bool], list[tuple[float, float]]]  # by entry: each episode's ranking


class Verdict(NamedTuple):
    """How the agent did in the last match. It was chosen for that, so it may look a little better than it is."""

    source: str  # the player whose weights it has
    step: int  # at which it took them
    episodes: int
    mean_return: float
    success_rate: float | None
    was_tried: bool  # False if those are training episodes, with sampled actions
    breaks_loops: bool


class Judge:
    def __init__(self, agent: Player, objective: str, seeds: int) -> None:
        self.agent, self._objective, self._seeds = agent, objective, seeds
        self.verdict: Verdict | None = None
        self.last_match = 0  # its step
        self.matches = 0
        self.wins: dict[str, int] = {}  # by the player whose weights won
        self.knows_success = False  # whether the task has said what it is
        self._rounds = 0
        self._saw_luck = False  # whether one policy has ever scored differently on two seeds

    @property
    def score(self) -> float:
        """The agent's, by the objective. Infinite until it has one."""
        if self.verdict is None:
            return math.inf
        return (self.verdict.success_rate or 0.0) if self._objective == "success" else self.verdict.mean_return

    def is_due(self, step: int) -> bool:
        gap = min(CONSTANTS.match_growth * step, CONSTANTS.most_steps_between_matches)
        return step - self.last_match >= gap

    def hold_match(self, course: Course, players: Sequence[Player], steps: float, most_steps: int, last: bool) -> None:
        """In rounds of one seed each, for about so many `steps`. `players` begin with the favourite.

        The `last` match does not end early, and keeps the favourite in, since its steps have no other use.
        """
        entrants = [players[0], *([self.agent] if self.verdict else []), *players[1:]]
        scores: MatchScores = {player.entry: [] for player in entrants}
        until = course.step + steps
        while self._play_round(course, entrants, scores, most_steps):
            rounds = len(scores[entrants[0].entry])
            contenders = self._not_clearly_beaten(entrants, scores, course.step)
            if last and contenders[0] is not entrants[0]:
                contenders.insert(0, entrants[0])
            if len(contenders) > 1 or not last:
                entrants = contenders
            if course.step >= until or (not last and (len(entrants) == 1 or rounds >= CONSTANTS.most_rounds)):
                break
        self.last_match = course.step
        self.matches += 1
        if scores[entrants[0].entry]:
            winner = self._winner(entrants, scores, course.step)
            self._crown(winner, np.array(scores[winner.entry]), course.step)
            assert self.verdict
            self.wins[self.verdict.source] = self.wins.get(self.verdict.source, 0) + 1

    def appoint(self, player: Player | None, step: int) -> None:
        """Without trials, on the evidence of its training episodes."""
        if player:
            self._crown(player, player.scores.table()[-len(player.scores.recent(step)) :, 1:], step, was_tried=False)

    def figures(self) -> dict[str, float]:
        if self.verdict is None:
            return {}
        figures = {"judge/return": self.verdict.mean_return, "judge/success_rate": self.verdict.success_rate}
        return {tag: value for tag, value in figures.items() if value is not None}

    def state_dict(self) -> dict[str, Any]:
        counts = {"last_match": self.last_match, "rounds": self._rounds, "saw_luck": self._saw_luck}
        counts |= {"knows_success": self.knows_success, "matches": self.matches}
        verdict = self.verdict and self.verdict._asdict()
        return counts | {"verdict": verdict, "wins": self.wins, "agent": self.agent.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.last_match, self._rounds, self._saw_luck = state["last_match"], state["rounds"], state["saw_luck"]
        self.verdict = state["verdict"] and Verdict(**state["verdict"])
        self.agent.breaks_loops = bool(self.verdict and self.verdict.breaks_loops)
        self.knows_success, self.matches, self.wins = state["knows_success"], state["matches"], dict(state["wins"])
        self.agent.load_state_dict(state["agent"])

    def _play_round(self, course: Course, entrants: list[Player], scores: MatchScores, most_steps: int) -> bool:
        """False if the run's steps were used up first. Then the round does not count."""
        seed, played = episode_seed(self._seeds, self._rounds), []
        self._rounds += 1
        for player in entrants:
            if course.steps_left < course.copies:
                return False
            played.append(course.play(player.decider(course), most_steps, seed))
            if any(outcome.ending is None and outcome.length < most_steps for outcome in played[-1]):
                return False
        for player, outcomes in zip(entrants, played, strict=True):
            own = scores[player.entry]
            for outcome in outcomes:
                own.append(ranking(self._objective, outcome.episode_return, outcome.success))
                player.trial_scores.add(course.step, own[-1])
                self.knows_success |= outcome.success
                self._saw_luck |= not math.isclose(own[-1][0], own[0][0])
        return True

    def _lead(self, first: Player, second: Player, scores: MatchScores, margin: float, wary: bool = False) -> float:
        """The mean difference on the shared seeds, less `margin` standard errors.

        A few rounds may miss a rare disaster. So the spread that training has shown counts as one more round's.
        If `wary`, it is the least for every round, since a gamble on a lucky streak shows none of its own.
        """
        gaps = np.subtract(scores[first.entry], scores[second.entry])[:, 0]
        shown = [player.scores.table()[:, 1] for player in (first, second) if len(player.scores)]
        unseen = max((float(own.var()) for own in shown), default=0.0) if self._saw_luck else 0.0
        variance = max(gaps.var() + unseen / len(gaps), unseen * wary)
        return float(gaps.mean() - margin * math.sqrt(variance / len(gaps)))

    def _not_clearly_beaten(self, entrants: list[Player], scores: MatchScores, step: int) -> list[Player]:
        """A few lucky rounds must not put out a player with a better record, since it cannot come back."""
        rounds = len(scores[entrants[0].entry])
        if rounds < 2:
            return entrants
        best = max(entrants, key=lambda player: sum(score for score, _ in scores[player.entry]))
        record = best.recent_scores(step).mean() if rounds < CONSTANTS.rounds_to_tie else math.inf
        return [
            player
            for player in entrants
            if self._lead(best, player, scores, CONSTANTS.clear_margin, wary=True) <= 0
            or player.recent_scores(step).mean() > record
        ]

    def _winner(self, entrants: list[Player], scores: MatchScores, step: int) -> Player:
        """Each must beat those before it by more than luck explains.

        The favourite comes first, as the one that has learned longest. New loop breakers come last, since their users
        must reset them. A few rounds show less than training has, so then all come in the order of their records.
        """
        entrants = sorted(entrants, key=lambda player: player.breaks_loops and player is not self.agent)
        if len(scores[entrants[0].entry]) < CONSTANTS.rounds_to_tie:
            entrants = sorted(entrants, key=lambda player: -player.recent_scores(step).mean())
        winner = entrants[0]
        for player in entrants[1:]:
            adds_state = player.breaks_loops and not (winner.breaks_loops or player is self.agent)
            margin = CONSTANTS.clear_margin if adds_state else CONSTANTS.winning_margin
            if self._lead(player, winner, scores, margin) > 0 or self._wins_tie(player, winner, scores, step):
                winner = player
        return winner

    def _wins_tie(self, player: Player, holder: Player, scores: MatchScores, step: int) -> bool:
        """By the other figure, unless the tie is so short that a worse record makes it look like luck."""
        gap, tie_breaker = np.subtract(scores[player.entry], scores[holder.entry]).mean(0)
        if gap != 0 or tie_breaker <= 0:
            return False
        own, theirs = player.estimate(step), holder.estimate(step)
        is_doubtful = own and theirs and theirs.lead_over(own, CONSTANTS.winning_margin) > 0
        return not is_doubtful or len(scores[player.entry]) >= CONSTANTS.rounds_to_trust_a_tie

    def _crown(self, winner: Player, scores: np.ndarray, step: int, was_tried: bool = True) -> None:
        mean_return, success_rate = returns_and_successes(self._objective, scores.mean(0)).tolist()
        if winner is self.agent:
            assert self.verdict
            source, step = self.verdict[:2]
        else:
            source = winner.name
            self.agent.policy.load_state_dict(winner.policy.state_dict())
            self.agent.breaks_loops = self.agent.policy.breaks_loops = winner.breaks_loops
            self.agent.load_state_dict(winner.state_dict())
        known_rate = success_rate if self.knows_success else None
        self.verdict = Verdict(source, step, len(scores), mean_return, known_rate, was_tried, winner.breaks_loops)
