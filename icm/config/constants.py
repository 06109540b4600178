"""The numbers that shape the default method and are no settings. A run's summary.json records them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    warm_up_steps: int = 1500  # of near-random play, which show the cells, the cost of a step and what no skill earns

    # Shares of all steps
    least_curious_share: float = 0.2  # a hard floor
    curious_share: float = 0.25  # the least that is planned, which leaves room for long episodes and the last match
    least_follower_share: float = 0.03
    least_walk_share: float = 0.05
    most_walk_share: float = 0.75
    inexact_walk_share: float = 0.2  # the most, where a replay does not lead where it did before
    trial_share: float = 0.1
    last_match_share: float = 0.06
    shortfall_discount: float = 0.75  # of walks and trials, while the leader is far below the best episode
    most_given_way: float = 0.9  # by a leader that is stuck, to the curious policy
    most_practice: float = 0.5  # of the curious policy's episodes, where starts never recur and no policy has skill
    body_replay_claim: float = 0.85  # of the policies' steps, where all actions are continuous
    steps_between_share_outs: int = 1000
    patience: int = 50_000  # steps without a lead or a gain, after which a learner's arithmetic falls as 1 / steps

    # A run with no budget
    solved: float = 0.9  # a success rate
    longest_search: int = 1_000_000  # the fewest steps before it gives up on a task
    last_stretch: float = 1.25  # times its steps so far, the soonest that it ends

    # The judge. Margins are in standard errors
    match_growth: float = 0.15  # how much longer the run gets between two matches
    most_steps_between_matches: int = 50_000
    most_rounds: int = 100
    rounds_to_tie: int = 8  # from which the agent gives way to a favourite that is as good
    rounds_to_trust_a_tie: int = 50  # against the record of training
    winning_margin: float = 1.0
    clear_margin: float = 2.5
    least_gain: float = 0.1  # as a share of the way from random play to the best episode
    adoption_margin: float = 0.25  # the same
    adopted_entropy: float = 0.3  # the least, as a share of the most

    # The curious policy
    return_size: float = 5.0  # of a large return, once scaled. The value network's own error must not hide the bonus
    bonus_scale: float = 0.1
    steps_between_prizes: int = 100  # with fewer, the bonus shrinks in proportion, unless there is a replay critic
    entropy: float = 0.01
    learning_rate_factor: float = 6.0
    fine_rate_factor: float = 2.0  # in its place, for the large network that reads fine pictures
    epochs_share: float = 0.6
    minibatches_share: float = 0.25  # fewer, larger minibatches keep it from learning each start by heart
    shorter_trace: float = 0.15  # off GAE's lambda, where starts never recur
    shorter_trace_among_prizes: float = 0.3
    refund_steps: int = 500_000  # by which the refund of a cost of time has faded, at the latest
    breakthrough_bonus: float = 1.0

    # The replay critic and its policy
    replay_ratio: float = 32.0
    least_replay_ratio: float = 1.0
    replay_weights_per_step: float = 400_000.0  # a larger critic gets a lower ratio
    replay_copies: int = 64  # and so do more copies than this
    dear_arithmetic: float = 2.0  # multiplies the ratio where a step is not cheap
    replay_lag: int = 500  # steps, whose rows may still be being learned while the policy plays
    replay_batch_size: int = 128
    replay_learning_rate: float = 1e-3
    steady_updates: float = 4000.0
    recent_share: float = 0.4  # of the rows, which are drawn from the newest tenth of the store
    doubted_share: float = 0.2  # and by the curiosity model's doubt
    target_rate: float = 0.05
    n_step: int = 1  # in decisions. More would count the exploring choices that follow against an action
    temperature: float = 0.1  # as a share of the usual spread of Q over the actions
    action_step: float = 0.1
    action_decay: float = 0.005  # a pull towards the middle. At a bound, half of the exploring noise is lost
    follower_noise: float = 0.5  # on continuous actions, while a follower explores
    least_noise_share: float = 0.1  # of that
    hindsight_noise: float = 1.0  # in place of `follower_noise`. A miss teaches as much as a hit
    most_relabelled: float = 0.9  # of the rows, which get another goal. That is while no episode reaches its own
    least_relabelled: float = 0.3
    swapped_goal_share: float = 0.25  # of those. The rest get one that was achieved later
    met_goal_share: float = 0.5  # of the rest, the most that have met it already, while there are others
    blurred_goals_met: float = 0.88  # of the achieved goals, after they have been moved a little
    move_start_share: float = 0.6  # the most of the replay policy's episodes that begin just before a goal moved

    # In place of those, for a body, whose actions are all continuous
    body_replay_ratio: float = 128.0
    body_learning_rate: float = 2e-3
    body_steady_updates: float = 16_000.0
    body_target_rate: float = 0.015
    body_averaged_updates: float = 250.0
    change_per_decision: float = 1.0  # as a share of an amount's spread
    surprise_per_decision: float = 0.35  # the most variance that may arrive unanswered, as a share of an input's own
    most_action_repeat: int = 4
    fewest_decisions: int = 75  # in an episode
    horizon_share: float = 0.2  # of an episode. Horizons are in decisions
    horizons: tuple[float, float] = (10.0, 50.0)  # the shortest and the longest
    body_n_step: int = 2  # or 1, at the shortest
    open_horizon: float = 100.0  # where episodes end by themselves
    open_n_step: int = 3  # there, since the outcome is far off. A row with another goal has 1
    open_target_rate: float = 0.005  # and a longer horizon piles up more of the critic's errors
    open_caution: float = 0.3  # which the policy seeks out where they are too high

    # Cloning
    best_episodes: int = 1024
    common_episodes: int = 128  # with so many good ones, all that are kept are cloned alike
    clone_weights: float = 200_000.0  # a larger actor gets fewer minibatches, down to a quarter
    clone_batches: int = 128
    clone_batch_size: int = 64
    clone_learning_rate: float = 2e-3
    backward_share: float = 0.3  # of the followers' episodes

    # What `env.cost: auto` comes to, by the seconds of a step
    dear_seconds: float = 0.0005
    hardware_seconds: float = 0.004  # hardware is slower than this, and few simulators are


CONSTANTS = Constants()
