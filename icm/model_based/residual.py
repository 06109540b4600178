"""A network that learns the gap between the real step and the model's."""

from typing import Any

import numpy as np
import torch

from icm.config.adapt import AdaptSettings
from icm.errors import RunError
from icm.maths.normalize import LIMIT
from icm.model_based.steps import Experience, StepLayout
from icm.nets.adam import FlatAdam
from icm.nets.dense import MLP, Width, seeded_torch
from icm.system.seeding import stream_seed


class Residual:
    """gap = size * network((input - mean) / spread). Its last layer starts at zero, and so does the gap."""

    def __init__(self, layout: StepLayout, settings: AdaptSettings, seed: int) -> None:
        self._settings, self._seed = settings, seed
        with seeded_torch(stream_seed(seed, "residual weights")):
            self._network = MLP(Width(layout.input_size), settings.hidden, layout.outcome_size, torch.tanh, 0.0)
        self._optimizer = FlatAdam(self._network)
        # Views of the same weights. A model step takes one row, on which torch's overhead would be most of the time.
        weights = [parameter.detach().numpy() for parameter in self._network.parameters()]
        self._layers = list(zip(weights[::2], weights[1::2], strict=True))
        self._mean, self._spread = np.zeros(layout.input_size), np.ones(layout.input_size)
        self._size = np.ones(layout.outcome_size)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """For one input, or for rows of them."""
        values = self._normalized(inputs)
        for weight, bias in self._layers[:-1]:
            values = np.tanh(values @ weight + bias)
        weight, bias = self._layers[-1]
        return (values @ weight + bias) * self._size

    @torch.enable_grad()
    def fit(self, experience: Experience) -> None:
        """Go on from the present weights, by least squares over all the stored steps."""
        settings, spread = self._settings, experience.inputs.std(0)
        self._mean, self._spread = experience.inputs.mean(0), np.where(spread > 1e-6, spread, 1.0)
        # Not centred, so that what the model has always got right stays exactly as it is.
        self._size = np.sqrt(np.square(experience.gaps).mean(0))
        inputs = torch.from_numpy(self._normalized(experience.inputs))
        targets = torch.from_numpy(experience.gaps / np.where(self._size > 0, self._size, 1.0)).float()
        rng = np.random.default_rng(stream_seed(self._seed, "residual minibatches", len(experience)))
        for step in range(settings.fit_steps):
            rows = torch.from_numpy(rng.integers(len(inputs), size=settings.batch_size))
            loss = (self._network(inputs[rows]) - targets[rows]).square().mean()
            self._optimizer.minimize(loss, settings.lr * (1 - step / settings.fit_steps))
        if not self._optimizer.weights.isfinite().all():
            raise RunError("Fitting the model to the real steps left weights that are not finite. Lower adapt.lr.")

    def state_dict(self) -> dict[str, Any]:
        scales = {"mean": self._mean, "spread": self._spread, "size": self._size}
        return scales | {"weights": self._optimizer.weights, "optimizer": self._optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._mean, self._spread, self._size = state["mean"], state["spread"], state["size"]
        self._optimizer.weights.copy_(state["weights"])
        self._optimizer.load_state_dict(state["optimizer"])

    def _normalized(self, inputs: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum((inputs - self._mean) / self._spread, -LIMIT), LIMIT).astype(np.float32)
