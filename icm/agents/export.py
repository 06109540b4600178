"""The policy as an ONNX graph, from raw observations to the environment's actions, and to their distribution."""

import contextlib
import io
import json
import logging
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from icm.agents.agent import Agent, PolicyRunner
from icm.agents.graph_words import codes_of_bytes
from icm.envs.spaces.actions import ActionLeaf, box_scaling
from icm.envs.spaces.leaf_kinds import image_axes
from icm.envs.spaces.observations import Leaf
from icm.envs.spaces.trees import assemble, categories, leaves, pick
from icm.envs.spaces.words import MOST_BYTES
from icm.envs.wrapper_state import Statistics
from icm.errors import RunError, one_line
from icm.nets.distributions import RULED_OUT
from icm.nets.policy import Policy
from icm.system.files import write_output
from icm.system.imports import require_extra

CHECKED_STEPS, SAMPLED_BYTES = 32, 40
METADATA_KEY = "normalize_observation"

log = logging.getLogger(__name__)


def _name(root: str, leaf: Leaf | ActionLeaf) -> str:
    return f"{root}.{leaf.name}" if leaf.path else root


def _input_dtype(space: spaces.Space) -> np.dtype:
    """The space's own, except that float64 becomes float32."""
    dtype = np.dtype(space.dtype)
    return np.dtype(np.float32) if dtype.kind == "f" else dtype


def _parameter_names(policy: Policy) -> list[str]:
    pair = ("alpha", "beta") if policy.distribution.is_beta else ("mean", "std")
    leaves = policy.spaces.actions.leaves
    return [_name(root, leaf) for leaf in leaves for root in (pair if leaf.continuous else ("log_probs",))]


class _Graph(nn.Module):
    """ObservationLayout.pack, Policy.act, `hold` and ActionLayout.decode, all in tensors and for a batch."""

    def __init__(self, policy: Policy, masked: bool, wrapper: dict[str, Any] | None, distribution: bool) -> None:
        """`wrapper` holds the statistics of a NormalizeObservation whose work the graph takes over."""
        super().__init__()
        self.mask_inputs = {
            ".".join(["obs", *map(str, path)]): leaf for path, leaf in policy.spaces.mask_leaves.items()
        }
        masked = masked and not self.mask_inputs
        self.policy, self.masked = policy, masked
        self.mean = None if wrapper is None else torch.tensor(wrapper["mean"]).float()
        self.std = None if wrapper is None else torch.tensor(wrapper["var"] + wrapper["epsilon"]).float().sqrt()
        self.observations, self.actions = policy.actor_view.layout, policy.spaces.actions
        self.input_names = [_name("obs", leaf) for leaf in self.observations.leaves]
        self.input_names += [name for name in self.mask_inputs if name not in self.input_names]
        self.state_size = policy.first_state(1).shape[1]
        self.recalled_size = self.observations.readings.state_size(self.actions.size)
        self.has_memory = self.state_size + self.recalled_size > 0 or policy.action_repeat > 1  # see `_memory_of`
        self.texts = [_name("obs", leaf) for leaf in self.observations.leaves if leaf.kind == "words"]
        self.input_names += ["action_mask"] * masked + ["memory"] * self.has_memory
        self.output_names = [_name("action", leaf) for leaf in self.actions.leaves]
        self.output_names += ["next_memory"] * self.has_memory
        self.parameter_names = _parameter_names(policy) if distribution else []
        self.output_names += self.parameter_names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(self.input_names, inputs, strict=True))
        memory, readings = given.get("memory", torch.zeros(1, 0)), self.observations.readings
        first_held = self.state_size + self.recalled_size
        state, recalled = memory[:, : self.state_size], memory[:, self.state_size : first_held]
        if self.mean is not None and self.std is not None:
            given["obs"] = (given["obs"] - self.mean) / self.std
        allowed, obs = self._allowed(given), self._pack(given)
        if readings:
            obs, recalled = readings.extend(torch, obs, recalled)
        rows, outputs, state = self.policy.act(obs, state, allowed, None)
        held = [self._hold(memory[:, first_held:], rows, allowed)] if self.policy.action_repeat > 1 else []
        rows = held[0][:, 1:] if held else rows
        kept = [part for part in (state, readings.with_action(torch, recalled, rows), *held) if part.shape[1]]
        actions = [self._decode(rows[:, leaf.columns], leaf) for leaf in self.actions.leaves]
        return (*actions, *([torch.cat(kept, dim=1)] if kept else []), *self.parameters_of(outputs, allowed))

    def parameters_of(self, outputs: Tensor, allowed: Tensor | None) -> list[Tensor]:
        """In the order of `parameter_names`. A Gaussian's are in the environment's units."""
        distribution, found = self.policy.distribution, []
        for leaf in self.actions.leaves if self.parameter_names else ():
            shape = (-1, *(leaf.space.shape or ()))
            if not leaf.continuous:
                widest = max(self.actions.choices[leaf.columns])
                log_probs = distribution.coder.log_probabilities(outputs, allowed)[:, leaf.columns, :widest]
                found.append(log_probs.reshape(*shape, widest))
                continue
            first = len(self.actions.choices)
            columns = slice(leaf.columns.start - first, leaf.columns.stop - first)
            one, other = (part[..., columns] for part in distribution.continuous(outputs))
            if not distribution.is_beta:
                centre, radius = (torch.tensor(part).float() for part in box_scaling(leaf.space)[:2])
                one, other = centre + radius * one, (radius * other.exp()).expand_as(one)
            found += [one.reshape(shape), other.reshape(shape)]
        return found

    def _hold(self, held: Tensor, proposed: Tensor, allowed: Tensor | None) -> Tensor:
        coder, is_new = self.policy.distribution.coder, held[:, :1] == 0
        if allowed is not None and coder.num_segments:
            chosen = coder.encode(held[:, 1:])[:, : coder.num_choices]
            is_new = is_new | ((chosen * ~allowed).sum(1, keepdim=True) > 0)
        steps = torch.where(is_new, self.policy.action_repeat - 1.0, held[:, :1] - 1)
        return torch.cat([steps, torch.where(is_new, proposed, held[:, 1:])], dim=1)

    def _allowed(self, given: dict[str, Tensor]) -> Tensor | None:
        if not self.mask_inputs:
            return given.get("action_mask")
        frames = self.observations.frames
        sizes = {name: math.prod(leaf.shape or ()) for name, leaf in self.mask_inputs.items()}
        flags = torch.cat([given[name].reshape(-1, frames, size)[:, -1].float() for name, size in sizes.items()], dim=1)
        segments = (flags != 0).split(self.actions.choices, dim=1)
        return torch.cat([segment | ~segment.any(1, keepdim=True) for segment in segments], dim=1)

    def _pack(self, given: dict[str, Tensor]) -> dict[str, Tensor]:
        frames = self.observations.frames
        blocks: dict[str, list[Tensor]] = {}
        for leaf in self.observations.leaves:
            values = given[_name("obs", leaf)]
            if leaf.kind == "words":
                values = codes_of_bytes(values.flatten(0, -2), leaf.shape[0])
            values = values.reshape(-1, frames, *leaf.shape)
            if leaf.kind == "image":
                values = values.float().permute(0, 1, *(axis + 2 for axis in image_axes(leaf.shape)))
            values = values.reshape(-1, frames, leaf.columns.stop - leaf.columns.start)
            coded = leaf.part == "codes"
            values = values.long() - torch.tensor(categories(leaf.space)[0]) if coded else values.float()
            blocks.setdefault(leaf.part, []).append(values)
        shapes = self.observations.given.parts
        return {part: torch.cat(values, dim=2).reshape(-1, *shapes[part][0]) for part, values in blocks.items()}

    def _decode(self, values: Tensor, leaf: ActionLeaf) -> Tensor:
        if isinstance(leaf.space, spaces.Box):
            centre, radius, low, high = (torch.tensor(part).float() for part in box_scaling(leaf.space))
            values = torch.minimum(torch.maximum(centre + radius * values, low), high)
            values = values if leaf.space.low.dtype.kind == "f" else values.round().long()
        else:
            values = values.long() + torch.tensor(categories(leaf.space)[0])
        return values.reshape(-1, *(leaf.space.shape or ()))


def _trial(graph: _Graph) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
    """Inputs for a made-up episode, a row per step, and what the agent itself answers."""
    policy, layout, rng = graph.policy, graph.observations, np.random.default_rng(0)
    runner, history = PolicyRunner(policy, actor_only=True), []
    inputs: dict[str, list[Any]] = {name: [] for name in graph.input_names}
    outputs = []
    for _ in range(CHECKED_STEPS):
        frame = {leaf.path: _sample(leaf, policy, rng) for leaf in layout.leaves}
        for path, space in policy.spaces.mask_leaves.items():
            frame[path] = (rng.random(space.shape) < 0.7).astype(_input_dtype(space))
        history.append(frame)
        recent = ([history[0]] * layout.frames + history)[-layout.frames :]
        for path in frame:
            stacked = np.stack([earlier[path] for earlier in recent])
            if graph.mean is not None and graph.std is not None:
                stacked = stacked * graph.std.numpy() + graph.mean.numpy()
            inputs[".".join(["obs", *map(str, path)])].append(stacked if layout.frames > 1 else stacked[0])
        texts = {leaf.path: frame[leaf.path].tobytes() for leaf in layout.leaves if leaf.kind == "words"}
        obs = assemble(layout.space, ((frame | texts).get(path) for path, _ in leaves(layout.space)))
        flags = rng.random(graph.actions.num_choices) < 0.7 if graph.masked else policy.spaces.mask_in(obs)
        mask = None if flags is None else graph.actions.read_mask(flags)
        inputs.get("action_mask", []).append(mask)
        inputs.get("memory", []).append(_memory_of(runner)[0].numpy())
        seen, allowed = runner.observe(obs), None if mask is None else torch.from_numpy(mask)[None]
        with torch.no_grad():
            parameters = graph.parameters_of(policy.act(seen, runner.state, allowed, None)[1], allowed)
        action = graph.actions.decode(runner.decide(seen, mask, stochastic=False)[0].numpy())
        rest = [_memory_of(runner)] * graph.has_memory + parameters
        outputs.append([*(pick(action, leaf.path) for leaf in graph.actions.leaves), *(one[0].numpy() for one in rest)])
    columns = [np.stack(column) for column in zip(*outputs, strict=True)]
    return {name: np.stack(rows) for name, rows in inputs.items()}, columns


def _memory_of(runner: PolicyRunner) -> Tensor:
    recalled = [torch.from_numpy(runner.reader.state)] if runner.reader else []
    return torch.cat([runner.state, *recalled, *[torch.tensor(runner.held)] * (runner.policy.action_repeat > 1)], dim=1)


def _sample(leaf: Leaf, policy: Policy, rng: np.random.Generator) -> np.ndarray:
    if leaf.kind == "words":
        return rng.choice(np.frombuffer("Take  2 red-keys, 鍵 é\0".encode(), np.uint8), SAMPLED_BYTES)
    if leaf.kind == "vector" and np.dtype(leaf.space.dtype).kind == "f":  # near what training saw
        columns = policy.actor_view.vector[leaf.columns]
        shift, scale = (part[columns].numpy() for part in (policy.normalizer.shift, policy.normalizer.scale))
        return (shift + rng.standard_normal(len(shift)) / scale).astype(np.float32).reshape(leaf.shape)
    leaf.space.seed(int(rng.integers(2**31)))
    return np.asarray(leaf.space.sample(), _input_dtype(leaf.space))


def export_onnx(agent: Agent, masked: bool, file: Path, distribution: bool = False) -> tuple[list[str], list[str]]:
    """Write the file once onnxruntime agrees with the agent. Returns its inputs and outputs, described."""
    for module in ("onnx", "onnxscript", "onnxruntime"):
        require_extra(module, "onnx", "Export")
    import onnxruntime

    wrappers = [entry for entry in agent._statistics() if entry["name"] == "obs_rms"]
    folded = wrappers[0] if len(wrappers) == 1 and wrappers[0]["outermost"] else None
    graph = _Graph(agent._policy, masked, folded, distribution).eval()
    inputs, expected = _trial(graph)
    model = _convert(graph, [torch.from_numpy(values[:3]) for values in inputs.values()], [] if folded else wrappers)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for name, actual, wanted in zip(graph.output_names, session.run(None, inputs), expected, strict=True):
        # Rounding may break a tie between two choices the other way, though hardly twice.
        wrong = ~np.isclose(
            actual, wanted, rtol=1e-3, atol=1e-3 * float(np.abs(wanted[wanted > RULED_OUT / 2]).max(initial=1))
        )
        if wrong.reshape(CHECKED_STEPS, -1).any(axis=1).sum() > 1:
            raise RunError(f"The exported graph's '{name}' differs from the agent's, so nothing was written.")
    write_output(file, model)
    if folded:
        log.warning("The graph does the work of NormalizeObservation. Give it observations from beneath that wrapper.")
    elif wrappers:
        log.warning(
            "Another wrapper changes what NormalizeObservation gives, so the graph takes observations from after all "
            "of them. The statistics to use are in the file's metadata, under %s.",
            METADATA_KEY,
        )
    ends = (session.get_inputs(), session.get_outputs())
    described = [[f"{end.name} {end.type[7:-1]} [{', '.join(map(str, end.shape))}]" for end in side] for side in ends]
    return described[0], described[1]


def _convert(graph: _Graph, example: list[Tensor], wrappers: Statistics) -> bytes:
    shapes: list[dict[int, Any]] = [{0: batch} for batch in [torch.export.Dim("batch")] * len(example)]
    for place, name in enumerate(graph.input_names):
        if name in graph.texts:
            shapes[place][example[place].ndim - 1] = torch.export.Dim(f"bytes_{place}", max=MOST_BYTES)
    logging.disable(logging.WARNING)  # the exporter remarks on packages that this graph does not use
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            program = torch.onnx.export(
                graph,
                tuple(example),
                input_names=graph.input_names,
                output_names=graph.output_names,
                dynamic_shapes=(tuple(shapes),),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise RunError(f"torch cannot export this policy: {one_line(error.__cause__ or error)}") from error
    finally:
        logging.disable(logging.NOTSET)
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    if wrappers:
        listed = [{key: np.asarray(entry[key]).tolist() for key in ("mean", "var", "epsilon")} for entry in wrappers]
        program.model.metadata_props[METADATA_KEY] = json.dumps(listed)
    return program.model_proto.SerializeToString()
