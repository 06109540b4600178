"""The training loop."""

from dataclasses import dataclass, field

import torch

from icm.curiosity.curiosity import Curiosity
from icm.curiosity.transitions import Transitions
from icm.learners.aids import Aids
from icm.learners.team import Team
from icm.nets.policy import Policy
from icm.ppo.ppo import PPO
from icm.rollout.collector import Collector
from icm.rollout.progress import Progress
from icm.rollout.rewards import RewardScaler
from icm.rollout.rollout import Rollout
from icm.rollout.storage import RolloutStorage
from icm.rollout.updates import Update
from icm.system.helper import Helper


@dataclass
class Trainer:
    """Curiosity-driven PPO, one update at a time. `runs/learner.py` builds one from settings."""

    policy: Policy  # the curious one
    storage: RolloutStorage
    collector: Collector
    reward_scaler: RewardScaler
    curiosity: Curiosity | None
    ppo: PPO
    progress: Progress
    aids: Aids = field(default_factory=Aids)
    team: Team | None = None
    helper: Helper = field(default_factory=Helper)  # for the ICM's update

    def update(self) -> Update:
        team, progress = self.team, self.progress
        with progress.timing("collect"):
            rollout = self.collect()  # between its episodes, the team takes its turns
            progress.report(self.reward_scaler(rollout, team.experience.reward_range.largest if team else 0.0))
        self.learn(rollout)
        finished = self.collector.finished_episodes(rollout, progress.step)
        step = progress.step + rollout.env_steps
        if team:
            with progress.timing("team_update"):
                progress.report(team.learn(rollout, step, progress.updates))
        self.storage.after_update()
        if team:
            for course in team.between_rollouts(step):
                step, finished = course.step, finished + course.episodes
            progress.report(team.figures(step))
        update = progress.conclude(step - progress.step, finished)
        if self.curiosity:
            self.curiosity.scaler.note_episodes(bool(episode.success) for episode in update.episodes)
        return update

    def collect(self) -> Rollout:
        return self.collector.collect(self.progress.updates)

    @torch.enable_grad()
    def learn(self, rollout: Rollout) -> None:
        curiosity, aids, progress = self.curiosity, self.aids, self.progress
        transitions, new_starts = Transitions.of(rollout), self.team.explorer.new_starts if self.team else 0.0
        bonus_share = aids.bonus_share(rollout)
        steering = aids.steering_at(progress.step + rollout.env_steps, new_starts, bonus_share)
        if aids.visits:
            aids.visits.keep_up(transitions, rollout.is_first.numpy(), curiosity, progress.updates)
        with self.policy.normalizer.held_until_done_with(rollout.obs):
            if curiosity:
                with progress.timing("bonus"):
                    bonus, figures = curiosity.score(
                        transitions, rollout.is_first, progress.updates, progress.share, bonus_share
                    )
                    progress.report(figures)
                    bonus = bonus + aids.more_bonus(rollout, progress)
                    self.storage.update_reward(bonus * rollout.weight)  # clips it, and adds it
            with progress.timing("returns"):
                self.ppo.compute_returns(rollout.values, steering)
            if curiosity:
                with progress.timing("curiosity_update"):
                    lesson = self.helper.do(curiosity.lesson(transitions, progress.updates))
            with progress.timing("policy_update"):
                progress.report(self.ppo.update(rollout, progress.updates, progress.share, steering))
                progress.report(aids.demonstrations.learn(rollout, progress.updates) if aids.demonstrations else {})
                progress.require_finite("ppo", [self.ppo.optimizer.weights])
            if curiosity:
                with progress.timing("curiosity_update"):
                    lesson.result()
                    progress.require_finite("curiosity", curiosity.weights)
            if self.team:  # its thread reads the statistics too
                with progress.timing("team_update"):
                    self.team.catch_up()
