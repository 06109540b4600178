"""The Intrinsic Curiosity Module (Pathak et al., 2017).

An encoder maps observations to features f. The inverse model names the action from (f, f'), which teaches the
encoder to keep what the agent can affect. The forward model predicts f' from (f, action), and its error is
the textbook's bonus. By default the bonus is what such a model could still learn: see doubt.py.
"""

import torch
from torch import Tensor

from icm.curiosity.features import FEATURES
from icm.curiosity.inputs import Blueprint
from icm.curiosity.lifelong.bonus import Bonus
from icm.curiosity.transitions import Transitions
from icm.nets.dense import MLP, Width
from icm.nets.distributions import ActionCoder


class ICM(Bonus):
    squared = True

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.settings = own = blueprint.settings
        self.features = FEATURES[own.features](blueprint)
        if own.normalize_features and own.features != "raw" and self.features.size > 1:
            self.features.normalize(bool(blueprint.spaces.observations.images))
        self.coder = ActionCoder(blueprint.spaces.actions)
        self.inverse_model = MLP(Width(2 * self.features.size), own.hidden, self.coder.size, torch.relu)
        self.forward_model = self.new_forward_model()

    def new_forward_model(self) -> MLP:
        return MLP(Width(self.features.size + self.coder.size), self.settings.hidden, self.features.size, torch.relu)

    def predict(self, inputs: Tensor) -> Tensor:
        return self.forward_model(inputs)

    def surprise(self, before: Tensor, action: Tensor, errors: Tensor) -> Tensor:
        """The bonus: here, the forward error itself."""
        return errors

    def forward_errors(self, before: Tensor, after: Tensor, action: Tensor) -> Tensor:
        """|forward_model(f, a) - f'|^2 / 2, for each row."""
        if not self.settings.forward_trains_encoder:  # or the encoder learns to make every state look alike
            before, after = before.detach(), after.detach()
        predicted = self.predict(torch.cat([before, self.coder.encode(action)], dim=1))
        return 0.5 * (predicted - after).square().sum(-1)

    def inverse_errors(self, guess: Tensor, action: Tensor) -> Tensor:
        """Cross-entropy for each choice plus half the squared error for each continuous value, for each row."""
        coder, errors = self.coder, []
        if coder.num_segments:
            errors.append(-coder.log_probabilities(guess).gather(2, coder.choices(action)[..., None]).sum((1, 2)))
        if coder.num_continuous:
            errors.append(0.5 * (coder.means(guess) - coder.as_felt(action)).square().sum(1))
        return sum(errors[1:], errors[0])

    def loss(self, transitions: Transitions) -> Tensor:
        """w * forward error + (1 - w) * inverse error, averaged over rows."""
        before, after = self.features.of_pairs(transitions)
        forward = self.forward_errors(before, after, transitions.action)
        inverse = self.inverse_errors(self.inverse_model(torch.cat([before, after], dim=1)), transitions.action)
        return torch.lerp(inverse, forward, self.settings.forward_weight).mean()

    def score(self, transitions: Transitions) -> tuple[Tensor, dict[str, Tensor]]:
        before, after = self.features.of_pairs(transitions)
        errors = self.forward_errors(before, after, transitions.action)
        figures = self._figures(before, after, transitions.action, errors)
        return self.surprise(before, transitions.action, errors), figures

    def arrivals(self, transitions: Transitions) -> tuple[Tensor, dict[str, Tensor]]:
        """The features after each step, in place of its score."""
        before, after = self.features.of_pairs(transitions)
        errors = self.forward_errors(before, after, transitions.action)
        return after, self._figures(before, after, transitions.action, errors)

    def _figures(self, before: Tensor, after: Tensor, action: Tensor, errors: Tensor) -> dict[str, Tensor]:
        guess = self.inverse_model(torch.cat([before, after], dim=1))
        accuracy, chance = self._accuracy(guess, action)
        return {
            "forward_loss": errors.mean(),
            "inverse_loss": self.inverse_errors(guess, action).mean(),
            "inverse_accuracy": accuracy,
            "inverse_chance": chance,
            "feature_std": (after - after.mean(0)).square().mean().sqrt(),
        }

    def _accuracy(self, guess: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """The share of choices guessed right, and the share that always guessing the commonest would get.

        A continuous value counts as the choice of one half of its range.
        """
        coder, right, commonest = self.coder, [], []
        if coder.num_segments:
            right.append(coder.log_probabilities(guess).argmax(2) == coder.choices(action))
            commonest.append(coder.encode(action).mean(0)[coder.positions].amax(1))
        if coder.num_continuous:
            upper = coder.as_felt(action) > 0
            right.append((coder.means(guess) > 0) == upper)
            commonest.append(0.5 + (upper.float().mean(0) - 0.5).abs())
        return torch.cat(right, dim=1).float().mean(), torch.cat(commonest).mean()
