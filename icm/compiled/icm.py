"""Training a dense ICM in kernels. icm.py is the reference, and still does the scoring.

In torch, the overhead of each call made this a sixth of all the time spent on a small environment.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy import float32 as f32
from numpy import ndarray as Array

from icm.compiled.adam import Buffers, adam_step
from icm.compiled.binding import buffers_of, inputs_of, tower_of, workspace_for
from icm.compiled.dense import Inputs, Workspace, backward, forward, gather, input_slopes, matrix
from icm.compiled.distributions import softmax_segments
from icm.compiled.jit import announcing_compilation, kernel, long_kernel
from icm.envs.spaces.spaces import Spaces
from icm.nets.adam import FlatAdam
from icm.nets.dense import RMS_FLOOR, Features

if TYPE_CHECKING:
    from icm.curiosity.inputs import Inputs as Preprocess
    from icm.curiosity.lifelong.icm import ICM
    from icm.curiosity.transitions import Transitions


class Model(NamedTuple):
    buffers: Buffers
    encoder: Array
    inverse: Array
    forward: Array
    encoding: Workspace  # its rows are the observations before the steps, and then those after
    heads: Workspace
    edges: Array
    all_allowed: Array
    forward_weight: float
    inverse_rms: Array  # of each row of features, if they are normalised; otherwise empty


class CompiledICM:
    def __init__(self, icm: "ICM", optimizer: FlatAdam, spaces: Spaces) -> None:
        self._icm, self._optimizer, self._spaces = icm, optimizer, spaces
        self._model = lru_cache(maxsize=1)(self._new_model)

    def order(self, count: int) -> torch.Tensor:
        return torch.randperm(count)

    def __call__(self, pairs: "Transitions", inputs: "Preprocess", orders: Sequence[torch.Tensor]) -> None:
        icm, optimizer, rate = self._icm, self._optimizer, float(self._icm.settings.lr)
        transitions = inputs(pairs)
        sides = [icm.features.encoder(side) for side in (transitions.obs, transitions.next_obs)]
        rows = inputs_of(Features.stacked(sides), self._spaces.observations.code_counts)
        actions = icm.coder.encode(transitions.action).numpy()
        model = self._model(min(icm.settings.batch_size, len(actions)))
        for order in orders:
            with announcing_compilation():
                optimizer.steps = run_epoch(model, rows, actions, order.numpy(), optimizer.steps, rate)

    def _new_model(self, rows: int) -> Model:
        icm, spaces = self._icm, self._spaces
        assert icm.features.head
        encoder, inverse, forward_model = map(tower_of, (icm.features.head, icm.inverse_model, icm.forward_model))
        return Model(
            *(buffers_of(self._optimizer, icm), encoder, inverse, forward_model),
            encoding=workspace_for([encoder], 2 * rows, len(spaces.observations.code_counts)),
            heads=workspace_for([inverse, forward_model], rows),
            edges=np.cumsum([0, *spaces.actions.choices]),
            all_allowed=np.ones(spaces.actions.num_choices, bool),
            forward_weight=float(icm.settings.forward_weight),
            inverse_rms=np.zeros(2 * rows * icm.features.normalizes, np.float32),
        )


@long_kernel
def run_epoch(model: Model, inputs: Inputs, actions: Array, order: Array, steps: int, rate: float) -> int:
    """`inputs` holds every observation, and then every next one. Returns Adam's new count of steps."""
    weights, gradient, space = model.buffers.weights, model.buffers.gradient, model.encoding
    for start in range(0, len(order), len(model.heads.hot)):
        rows = order[start : start + len(model.heads.hot)]
        for b in range(len(rows)):
            gather(space, b, inputs, rows[b])
            gather(space, len(rows) + b, inputs, len(order) + rows[b])
        for i in range(len(gradient)):
            gradient[i] = 0
        forward(weights, model.encoder, space.activations, space.hot, inputs.usual, space.spare, 2 * len(rows))
        layers, size = len(model.encoder), model.encoder[-1, 3]
        features = matrix(space.activations[layers], 2 * len(rows), size)
        grads = matrix(space.slopes[layers - 1], 2 * len(rows), size)
        if len(model.inverse_rms):
            _normalize(features, model.inverse_rms)
        _forward_model_gradient(model, features, actions, rows)
        _inverse_model_gradient(model, features, actions, rows, grads)
        if len(model.inverse_rms):
            _through_normalization(grads, features, model.inverse_rms)
        backward(weights, gradient, model.encoder, space, inputs.usual, 2 * len(rows))
        steps += 1
        adam_step(model.buffers, steps, rate, math.inf)
    return steps


@kernel
def _normalize(features: Array, inverse_rms: Array) -> None:
    rows, size = features.shape
    for b in range(rows):
        total = f32(0)
        for i in range(size):
            total += features[b, i] * features[b, i]
        scale = inverse_rms[b] = f32(1 / math.sqrt(total / size + RMS_FLOOR))
        for i in range(size):
            features[b, i] *= scale


@kernel
def _through_normalization(grads: Array, features: Array, inverse_rms: Array) -> None:
    """For f = x / rms(x): dL/dx = (dL/df - f * mean(f * dL/df)) / rms(x)."""
    rows, size = features.shape
    for b in range(rows):
        along = f32(0)
        for i in range(size):
            along += grads[b, i] * features[b, i]
        along /= f32(size)
        for i in range(size):
            grads[b, i] = (grads[b, i] - features[b, i] * along) * inverse_rms[b]


@kernel
def _forward_model_gradient(model: Model, features: Array, actions: Array, rows: Array) -> None:
    """dL/d(prediction) = w * (prediction - f') / rows. None of it reaches the encoder."""
    space, tower, count, size = model.heads, model.forward, len(rows), features.shape[1]
    given, none = matrix(space.activations[0], count, size + actions.shape[1]), model.edges[:0]
    for b in range(count):
        for i in range(size):
            given[b, i] = features[b, i]
        for i in range(actions.shape[1]):
            given[b, size + i] = actions[rows[b], i]
    forward(model.buffers.weights, tower, space.activations, space.hot, none, space.spare, count)
    predicted = matrix(space.activations[len(tower)], count, size)
    slopes, share = matrix(space.slopes[len(tower) - 1], count, size), f32(model.forward_weight / count)
    for b in range(count):
        for i in range(size):
            slopes[b, i] = share * (predicted[b, i] - features[count + b, i])
    backward(model.buffers.weights, model.buffers.gradient, tower, space, none, count)


@kernel
def _inverse_model_gradient(model: Model, features: Array, actions: Array, rows: Array, feature_slopes: Array) -> None:
    """dL/d(guess) = (1 - w) * (its probabilities or means - the encoded action) / rows."""
    space, tower, count, size = model.heads, model.inverse, len(rows), features.shape[1]
    given, none = matrix(space.activations[0], 2 * count, size), model.edges[:0]  # two of its rows to a pair
    for b in range(count):
        for i in range(size):
            given[2 * b, i], given[2 * b + 1, i] = features[b, i], features[count + b, i]
    forward(model.buffers.weights, tower, space.activations, space.hot, none, space.spare, count)
    guess = matrix(space.activations[len(tower)], count, actions.shape[1])
    slopes, share = matrix(space.slopes[len(tower) - 1], count, actions.shape[1]), f32(1 - model.forward_weight) / count
    for b in range(count):
        softmax_segments(guess[b], model.all_allowed, model.edges, slopes[b])
        for j in range(actions.shape[1]):
            believed = slopes[b, j] if j < len(model.all_allowed) else guess[b, j]
            slopes[b, j] = share * (believed - actions[rows[b], j])
    backward(model.buffers.weights, model.buffers.gradient, tower, space, none, count)
    input_slopes(space.activations[0], model.buffers.weights, tower[0], space, space.slopes[0], count)
    for b in range(count):
        for i in range(size):
            feature_slopes[b, i], feature_slopes[count + b, i] = given[2 * b, i], given[2 * b + 1, i]
