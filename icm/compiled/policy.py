"""A policy as the kernels see it: views of its weights, which they change in place, and its inputs as arrays."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from icm.compiled.binding import aligned_zeros, buffers_of, inputs_of, layer_of, tower_of, workspace_for
from icm.compiled.dense import RELU, TANH, Inputs
from icm.compiled.grids import Grid
from icm.compiled.matmul import LINE
from icm.compiled.memory import Recurrence, Sequences
from icm.compiled.recurrent import new_tape
from icm.compiled.update import Network
from icm.nets.adam import FlatAdam
from icm.nets.policy import Policy
from icm.rollout.storage import Observations


def network_of(policy: Policy, optimizer: FlatAdam) -> Network:
    buffers = buffers_of(optimizer, policy)
    edges = np.cumsum([0, *policy.spaces.actions.choices])
    return Network(buffers, tower_of(policy.actor), tower_of(policy.critic), edges, len(policy.distribution.log_std))


def betas_of(policy: Policy) -> int | None:
    """How many of the action's values are drawn from a Beta, if any are."""
    return (policy.distribution.is_beta and policy.spaces.actions.num_continuous) or None


def recurrence_of(policy: Policy, rows: int) -> Recurrence:
    """With room for so many rows."""
    memory = policy.memory
    assert memory
    embed, tape = np.array([layer_of(memory.embed, TANH)]), new_tape(rows, memory.size, memory.has_cell)
    space = workspace_for([embed], rows, len(policy.spaces.observations.code_counts))
    space = space._replace(zeros=aligned_zeros(tape.gates.shape[1]))
    input_weight, weight, input_bias, bias = (int(part.storage_offset()) for part in memory.rnn.parameters())
    transposed = torch.stack([part.detach().T.flatten() for part in memory.rnn.parameters() if part.ndim == 2])
    tower_grads = aligned_zeros(rows * (policy.encoder.width.dense + memory.size))
    return Recurrence(embed, space, tape, (input_weight, weight), (input_bias, bias), transposed.numpy(), tower_grads)


def grid_of(policy: Policy, rows: int) -> Grid | None:
    """With room for so many rows."""
    if not (encoders := getattr(policy.encoder, "grids", None)):
        return None
    (encoder,), taps = encoders, []
    sources = [_places(encoder.embedding.weight).T.ravel()]
    squares = np.arange(np.prod(encoder.sides)).reshape(encoder.sides)
    for layer in (encoder.layers[0], encoder.layers[2]):
        patches = sliding_window_view(squares, layer.kernel_size)[:: layer.stride[0], :: layer.stride[1]]
        taps.append(patches.reshape(-1, np.prod(layer.kernel_size)))
        sources += [_places(layer.weight).transpose(2, 3, 1, 0).ravel(), _places(layer.bias)]
        squares = np.arange(len(taps[-1])).reshape(patches.shape[:2])
    every = torch.arange(len(policy.spaces.observations.code_counts))[None]
    columns, flat = encoder.by_square(every)[0].flatten(0, 1).T.numpy(), np.concatenate(sources)
    ends, filters = np.cumsum([len(part) for part in sources]), len(sources[-1])
    tower = np.array([(ends[2], ends[3], len(sources[3]) // filters, filters, RELU)])
    return Grid(
        sources=flat.astype(np.uint32),  # an unsigned index needs no check for its sign
        weights=aligned_zeros(len(flat)),
        gradient=aligned_zeros(len(flat)),
        columns=columns.astype(np.uint32, order="C"),
        first_positions=encoder.first_positions.numpy(),
        first_taps=taps[0].T.astype(np.uint32, order="C"),
        second_taps=taps[1].flatten(),
        lines=aligned_zeros(taps[0].shape[1], len(sources[0])),
        positions=np.zeros((rows, *columns.shape), np.int32),
        filtered=aligned_zeros(rows, len(taps[0]) * LINE),
        slopes=aligned_zeros(rows, len(taps[0]) * LINE),
        tower=tower,
        space=workspace_for([tower], rows * len(taps[1])),
        normed=aligned_zeros(rows, encoder.size + 1),
        grads=aligned_zeros(rows, encoder.size),
        tower_grads=aligned_zeros(rows * policy.encoder.width.dense),
    )


def _places(parameter: Tensor) -> np.ndarray:
    """Of its values, in the flat weights."""
    return int(parameter.storage_offset()) + np.arange(parameter.numel()).reshape(parameter.shape)


def read_rows(policy: Policy, obs: Observations, states: Tensor) -> tuple[Inputs, Sequences | None]:
    """The towers' inputs, with room for what is recalled, and the memory's, with each row a sequence of its own."""
    features, memory = policy.encoder(policy.normalizer(obs), with_grids=False), policy.memory
    inputs = inputs_of(features, policy.encoder.code_counts)
    if memory is None:
        room = policy.encoder.width.dense - inputs.dense.shape[1]  # for a grid's features
        return inputs._replace(dense=np.pad(inputs.dense, ((0, 0), (0, room)))) if room else inputs, None
    embedded = inputs._replace(dense=features.joined(states[:, memory.recurrent_size :]).dense.numpy())
    sequences = Sequences(embedded, states.contiguous().numpy(), np.ones(len(states), bool))
    return inputs._replace(dense=np.pad(inputs.dense, ((0, 0), (0, memory.size)))), sequences
