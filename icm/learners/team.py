"""All who take steps beside the curious policy's rollouts: walks, the followers, and the judge's trials."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from icm.config import Settings
from icm.config.constants import CONSTANTS
from icm.envs.stepping.routes import Ending, Route, Trace
from icm.experience.best import BestEpisodes, ranking
from icm.experience.store import StoredEpisode
from icm.exploration.explorer import Explorer
from icm.learners.adoption import adopt, is_far_ahead, proven_follower
from icm.learners.clone import CloneLearner
from icm.learners.disagreement import Disagreement
from icm.learners.judge import Judge
from icm.learners.permits import permits
from icm.learners.planning import as_set, make_plan
from icm.learners.players import CLONE, CURIOUS, DEMONSTRATIONS, REPLAY, Player
from icm.learners.replay import ReplayLearner
from icm.learners.shares import APPROACHES, TRIALS, WALKS, Gains, Ledger, chances_of_being_best, divide
from icm.rollout.collector import Collector
from icm.rollout.course import Course
from icm.rollout.rollout import Rollout
from icm.system.seeding import stream_seed

SHORTEST_LIMIT = 1000  # steps, after which an episode that may never end is left
EPISODES_BETWEEN_BATCH_TURNS = 3
ROWS_FOR_STATISTICS = 4096
LAST_MATCH_LIMIT = 0.1  # of the run

log = logging.getLogger(__name__)


class Team:
    """A guest of the collector. Until the warm-up is over, it only stores the curious policy's steps."""

    def __init__(
        self,
        curious: Player,
        collector: Collector,
        best: BestEpisodes,
        explorer: Explorer,
        replay: ReplayLearner | None,
        clone: CloneLearner | None,
        judge: Judge,
        settings: Settings,
    ) -> None:
        self.curious, self.best, self.explorer, self.judge = curious, best, explorer, judge
        self.replay, self.clone = replay, clone
        self.experience, self._collector, self.ledger = best.experience, collector, Ledger()
        self.gains, self.disagreement = Gains(), Disagreement(best.objective)
        self._playing = TRIALS  # whoever else borrows an environment does so to try the agent
        self.take_settings(settings)
        self.begin(0)

    def take_settings(self, settings: Settings) -> None:
        """Again once the cost of a step is known, and on a resume, before which they may have been edited."""
        self._settings, self.permits = settings, permits(settings, self._collector.envs.can_replay)
        if self.replay and self.replay.plan:
            self.replay.plan = as_set(self.replay.plan, settings, self.curious.policy)

    def begin(self, update: int) -> None:
        self._rng = np.random.default_rng(stream_seed(self._settings.seed, "team", update))

    def succeed(self, earlier: "Team", step: int) -> None:
        """It takes over the run's counts. Its rows are numbered on, so that no saved one is written over."""
        self.ledger = replace(earlier.ledger, shares=Ledger().shares, credit={}, practice=0.0, last_share_out=0)
        self.experience.count, self.gains.last_gain = earlier.experience.count, step
        self.judge.last_match, self.judge.knows_success = step, earlier.judge.knows_success
        for name, ring in self.experience.rings.items():
            ring.first = ring.end = earlier.experience.rings[name].end

    @property
    def followers(self) -> list[Player]:
        """Those that have learned something to play."""
        return [learner.player for learner in (self.replay, self.clone) if learner and learner.is_ready]

    @property
    def _holds_last_match(self) -> bool:
        """Even alone, a policy that succeeds by sampling may not do so with its likeliest actions."""
        return self.permits.trials and bool(self.followers or self.ledger.first_success)

    def take_turn(self, finished: Ending, course: Course) -> Route | None:
        if not finished.practised:
            self._note_episode(self.curious, finished, course.step)
        if 0 < self.ledger.last_share_out <= course.step - CONSTANTS.steps_between_share_outs:
            self._share_out(course.step)
        self.ledger.earn_credit(finished.length)
        self._spend_credit(course)
        may_practise = self.ledger.practice and course.steps_left > self.ledger.longest_episode
        if may_practise and self._rng.random() < self.ledger.practice:
            return self.best.route_to_practise(self._rng)
        return None

    def _spend_credit(self, course: Course) -> None:
        """Each plays until it is in debt."""
        ledger = self.ledger
        affordable_step = int((course.step - sum(ledger.steps.values())) / CONSTANTS.least_curious_share)
        course.last_step = min(course.last_step - self._last_match_steps(), affordable_step)
        while self._may_play(WALKS, course, 1):
            with self._spending(WALKS, course):
                self.explorer.walk(course, self._most_steps(course), self._rng)
        for player in self.followers:
            while self._may_play(player.name, course, self._episode_steps()):
                with self._spending(player.name, course):
                    self._play(player, course)
                self._let_replay_learn(course.step)
        self._let_replay_learn(course.step)
        if self.judge.is_due(course.step) and self._may_play(TRIALS, course, self._round_steps()):
            with self._spending(TRIALS, course):
                self._hold_match(course, ledger.credit[TRIALS], last=False)

    def keep(self, trace: Trace) -> None:
        steps, name = self.ledger.steps, self._playing
        steps[name] = steps.get(name, 0) + len(trace.actions)
        self.store(trace, name)

    def store(self, trace: Trace, player: str) -> StoredEpisode | None:
        if self.replay:
            self.replay.make_room(len(trace.actions) + 1)
        first_row, episode = self.experience.end, self.experience.add(trace, player)
        if episode:
            self.best.add(episode)
        if self.permits.walks:
            self.explorer.take(trace, first_row, player == WALKS, player.startswith(CURIOUS))
        if player == DEMONSTRATIONS:
            self.ledger.shown_steps += len(trace.actions)
        else:
            self.ledger.note(trace, self.experience.count)
        return episode

    def learn(self, rollout: Rollout, step: int, update: int) -> dict[str, float]:
        """Store the rollout, let the followers learn, and share out the next update's steps."""
        ledger, figures = self.ledger, dict[str, float]()
        for env, position in enumerate(self._collector.envs.call("position")):
            for trace in rollout.traces(env, *position):
                self.store(trace, f"{CURIOUS} {env}")
        if approached := sum(len(trace.actions) for trace in rollout.approaches.values()):
            ledger.steps[APPROACHES] = ledger.steps.get(APPROACHES, 0) + approached
        if not self._collector.envs.can_replay:  # a batch has had no turns
            for ending in [*rollout.endings.values(), *(ending for _, ending in rollout.later_endings)]:
                self._note_episode(self.curious, ending, step)
            self.ledger.earn_credit(rollout.env_steps)
        if step < CONSTANTS.warm_up_steps:
            self.begin(update + 1)
            return {}
        if self.replay and self.replay.plan is None:
            episode_steps = ledger.usual_episode or step / self._settings.env.num_envs
            plan = make_plan(self._settings, self.curious.policy, self.experience, episode_steps)
            self.replay.begin(plan, self._rng)
            if plan.action_repeat > self.curious.policy.action_repeat:
                log.warning("A step changes little, so each action is held for %d steps.", plan.action_repeat)
            self.curious.policy.action_repeat = plan.action_repeat
            self.curious.policy.noise_correlation = plan.noise_correlation
        self._update_normalizer()
        if cells := self.explorer.cells:
            for player in (self.curious, *(learner.player for learner in (self.replay, self.clone) if learner)):
                player.tell_repeats_by(cells)
        if self.replay:
            self.replay.start_from(self.curious.policy)
            if self.explorer.doubt and self.best.scores_differ:
                self.replay.favour(self.explorer.doubt, self._rng)
        self._let_replay_learn(step)
        if self.clone:
            self.clone.fall_back_on(self.curious, step)
            figures |= self.clone.learn(self.best.leading(), self.gains.effort(CLONE, step), self._rng)
        self.catch_up()
        self._share_out(step)
        # The curious policy gets time to explore by itself first, and to recover from each adoption.
        may_adopt = step > max(1.5 * ledger.last_adoption, CONSTANTS.patience)
        if may_adopt and (follower := proven_follower(self.curious, self.followers, self.gains, step)):
            adopt(self.curious, follower, rollout)
            ledger.last_adoption = step
        self.begin(update + 1)
        return figures | {"exploration/policy_share": len(rollout.action) / rollout.env_steps}

    def between_rollouts(self, step: int) -> list[Course]:
        """A batch's turns, and the run's last match. Returns each loan of the environment that they took."""
        collector, judge, ledger, courses = self._collector, self.judge, self.ledger, []
        # A turn drops a batch's open episodes, so the curious policy first gets time to finish several.
        is_due = ledger.credit.get(CURIOUS, 0) > EPISODES_BETWEEN_BATCH_TURNS * self._episode_steps()
        if not collector.envs.can_replay and self.permits.trials and self.followers and is_due:
            with collector.between_rollouts() as course:
                self._spend_credit(course)
            ledger.credit[CURIOUS], step = 0.0, course.step
            courses.append(course)
            self.catch_up()
        reserve, overshoot = self._last_match_steps(), collector.storage.num_rows
        is_last = step + reserve >= collector.total_steps
        if self._holds_last_match and is_last and step + self._round_steps() <= collector.total_steps + overshoot:
            with collector.between_rollouts(overshoot) as course:
                self._hold_match(course, max(collector.total_steps - step, reserve), last=True)
            courses.append(course)
        if self.followers and (not self.permits.trials or (is_last and judge.verdict is None)):
            judge.appoint(next((player for player in self._by_standing(step) if len(player.scores)), None), step)
        elif self.followers and not is_last:
            self._appoint_a_clear_leader(step)
        if judge.verdict is None:
            judge.agent.policy.load_state_dict(self.curious.policy.state_dict())
        for player in (self.curious, *self.followers):
            self.disagreement.note(player.scores.table()[:, 1:])
        self.disagreement.check(judge.agent.scores.table()[:, 1:])
        return courses

    def figures(self, step: int) -> dict[str, float]:
        if step < CONSTANTS.warm_up_steps:
            return {}
        figures = {f"share/{name}": steps / step for name, steps in self.ledger.steps.items()}
        figures[f"share/{CURIOUS}"] = 1 - sum(figures.values())
        for player in (self.curious, *self.followers):
            if len(player.scores):
                figures[f"score/{player.name}"] = float(player.scores.recent(step).mean())
        if self.permits.walks and (archive := self.explorer.archive):
            figures["exploration/cells"] = len(archive)
        firsts = {"first_reward": self.ledger.first_reward, "first_success": self.ledger.first_success}
        figures |= {f"exploration/{name}": first for name, first in firsts.items() if first}
        return figures | self.judge.figures() | (self.replay.figures() if self.replay else {})

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            if name in state:  # it may have been switched on since
                part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        names = ["curious", "best", "explorer", "replay", "clone"]
        names += ["judge", "ledger", "gains", "disagreement"]
        return {name: part for name in names if (part := getattr(self, name))}

    def _may_play(self, name: str, course: Course, steps: float) -> bool:
        ledger = self.ledger
        return ledger.shares.get(name, 0) > 0 and ledger.credit.get(name, 0) > 0 and course.steps_left >= steps

    @contextmanager
    def _spending(self, name: str, course: Course) -> Iterator[None]:
        before, self._playing = course.step, name
        yield
        self.ledger.credit[name] -= max(course.step - before, 1)
        self._playing = TRIALS

    def _play(self, player: Player, course: Course) -> None:
        """Some episodes begin part of the way along one of the best, so that its end is practised first."""
        decide, most_steps = player.decider(course, self._rng), self._most_steps(course)
        if self.permits.backward_starts and (route := self._route_to_start(player)):
            if not course.follow(route).ending:
                course.play_on(decide, most_steps)
            return
        for copy, outcome in enumerate(course.play(decide, most_steps)):
            if outcome.ending:
                course.log_episode(outcome.ending, player.name, copy)
                self._note_episode(player, outcome.ending, course.step)
            elif outcome.length == most_steps:
                player.scores.add(course.step, ranking(self.best.objective, outcome.episode_return, None))

    def _route_to_start(self, player: Player) -> Route | None:
        if self.replay and self.replay.hindsight and player.name == REPLAY:
            return self.replay.hindsight.route_to_a_move(self._rng)
        return self.best.part_of_a_route(self._rng) if self._rng.random() < CONSTANTS.backward_share else None

    def _note_episode(self, player: Player, ending: Ending, step: int) -> None:
        ledger = self.ledger
        player.scores.add(step, ranking(self.best.objective, ending.episode_return, ending.success))
        self.judge.knows_success |= ending.success is not None
        ledger.longest_episode = max(ledger.longest_episode, ending.length)
        ledger.usual_episode += (ending.length - ledger.usual_episode) * (0.05 if ledger.usual_episode else 1)

    def _let_replay_learn(self, step: int) -> None:
        if self.replay and (self.best.scores_differ or self.replay.hindsight):
            self.replay.learn(self.gains.effort(REPLAY, step), self._rng)

    def catch_up(self) -> None:
        if self.replay:
            self.replay.catch_up()

    def _update_normalizer(self) -> None:
        """All policies share it, and the followers go where the curious one may never have been.

        Under hindsight it follows the relabelled rows. What is rare in the store, such as a moving object, fills those.
        """
        experience, normalizer = self.experience, self.curious.policy.normalizer
        rows = np.arange(max(self.ledger.normalized_rows, experience.first), experience.end)
        if normalizer.active and len(rows):
            if self.replay and self.replay.hindsight:
                vectors = self.replay.hindsight.draw_vectors(ROWS_FOR_STATISTICS, self._rng)
                normalizer.moments.count = min(normalizer.moments.count, ROWS_FOR_STATISTICS // 2)
            else:
                vectors = experience.seen.take("vector", rows)
            normalizer.update({"vector": torch.from_numpy(vectors)})
        self.ledger.normalized_rows = experience.end

    def _share_out(self, step: int) -> None:
        players = [self.curious, *self.followers]
        regret = leaders_regret = 0.0
        estimates = {player.name: player.estimate(step) for player in players}
        chances = chances_of_being_best(estimates, self._rng)
        leader = max(
            filter(None, estimates.values()), key=lambda one: one.assured(CONSTANTS.clear_margin), default=None
        )
        if leader and self.best.highest is not None:
            self.gains.note(step, leader, self.best.highest, chances)
            leaders_regret = self.gains.regret(leader.mean)
            regret = max(leaders_regret, self.gains.regret(self.judge.score))
        stall, shortfall = self.gains.stall(step), min(2 * regret, 1)
        # While far better episodes are known than any policy plays, the need is to learn them, and not to find more.
        need = 1 - CONSTANTS.shortfall_discount * shortfall
        walks = self.explorer.share_of_steps(stall * need) if self.permits.walks else 0.0
        trials = 0.0
        if self.permits.trials and self.followers:
            trials = CONSTANTS.trial_share * (1 - CONSTANTS.shortfall_discount * leaders_regret)
        # A leader that is stuck far below those episodes, or has only learned starts that never recur, gives way.
        to_curious = CONSTANTS.most_given_way * shortfall * (1 - (1 - stall) * (1 - self.explorer.new_starts))
        # Anyone's steps show what each choice is worth. A slope by continuous actions holds only near those taken.
        needs_own_steps = REPLAY in chances and not self.experience.spaces.actions.choices
        to_replay = CONSTANTS.body_replay_claim * self.gains.effort(REPLAY, step) * needs_own_steps
        to_replay *= 1 - stall * (1 - shortfall)  # once it has learned what there is, the steps go to finding more
        claims = {REPLAY: to_replay, CURIOUS: (1 - to_replay) * to_curious}
        self.ledger.shares, self.ledger.last_share_out = divide(chances, claims, walks, trials), step
        may_practise = self.permits.backward_starts and not needs_own_steps
        self.ledger.practice = CONSTANTS.most_practice * may_practise * leaders_regret * self.explorer.new_starts

    def _by_standing(self, step: int) -> list[Player]:
        """The surest to be good come first. The replay policy gets the benefit of the doubt: it has seen every step."""

        def standing(player: Player) -> float:
            estimate = player.estimate(step)
            margin = -CONSTANTS.winning_margin if player.name == REPLAY else CONSTANTS.clear_margin
            return estimate.assured(margin) if estimate else -np.inf

        return sorted([*self.followers, self.curious], key=standing, reverse=True)

    def _appoint_a_clear_leader(self, step: int) -> None:
        """Long episodes make matches rare. A body does no worse without its noise, so training is evidence enough."""
        judge, leader = self.judge, self._by_standing(step)[0]
        if self.experience.spaces.actions.choices or not (judge.is_due(step) and (own := leader.estimate(step))):
            return
        held = judge.score if judge.verdict else self.gains.random_score or 0.0
        if own.assured(CONSTANTS.winning_margin) > held + CONSTANTS.least_gain * self.gains.reach:
            judge.appoint(leader, step)

    def _hold_match(self, course: Course, steps: float, last: bool) -> None:
        self.catch_up()
        players = self._by_standing(course.step)
        is_short = steps < CONSTANTS.rounds_to_tie * self._round_steps()
        is_open = not (is_short if last else self.judge.matches % 3)
        if not is_open:  # those far behind are left out, since their episodes are long
            players = [
                player
                for player in players
                if not is_far_ahead(players[0].estimate(course.step), player.estimate(course.step), self.gains)
            ]
        entrants = [entrant for player in players for entrant in player.entrants(course.step, both=is_open)]
        self.judge.hold_match(course, entrants, steps, self._most_steps(course), last)

    def _most_steps(self, course: Course) -> int:
        """A policy may never end an episode, where the task sets no limit."""
        return max(2 * self.ledger.longest_episode, SHORTEST_LIMIT, course.step // (20 * course.copies))

    def _episode_steps(self) -> float:
        """What it takes to play one. A batch plays in every copy, until the last has ended."""
        envs, ledger = self._collector.envs, self.ledger
        return ledger.usual_episode if envs.can_replay else envs.settings.num_envs * ledger.longest_episode

    def _round_steps(self) -> float:
        return (len(self.followers) + 2) * self._episode_steps()

    def _last_match_steps(self) -> int:
        if not self._holds_last_match:
            return 0
        total, one_round = self._collector.total_steps, self._round_steps()
        wanted = min(CONSTANTS.last_match_share * total, CONSTANTS.most_rounds * one_round)
        return int(min(max(wanted, 2 * one_round), LAST_MATCH_LIMIT * total))
