"""The seam for bonuses: a torch module that scores transitions, and has a loss to learn them by."""

from torch import Tensor, nn

from icm.curiosity.transitions import Transitions


class Bonus(nn.Module):
    exact = False  # it compares raw observations, and learns by `remember`
    squared = False  # its score is half a squared distance, or a variance
    whitens = False  # it keeps statistics of its inputs

    def take_statistics(self, transitions: Transitions) -> None:
        """Only called if the bonus `whitens`: once for each row of training, before it is scored."""
        raise NotImplementedError

    def score(self, transitions: Transitions) -> tuple[Tensor, dict[str, Tensor]]:
        """The raw novelty of each row, [rows], and any figures to log about these rows."""
        raise NotImplementedError

    def loss(self, transitions: Transitions) -> Tensor:
        """Only called if the bonus has weights to train."""
        raise NotImplementedError

    def remember(self, transitions: Transitions) -> None:
        """Only called if the bonus is `exact`: once for each row, after it was scored."""
        raise NotImplementedError
