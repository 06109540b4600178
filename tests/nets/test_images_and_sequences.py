import numpy as np
import pytest
import torch
from gymnasium import spaces

import icm
from icm import InputError
from icm.compiled.gru import unroll_gru
from icm.config.settings import PolicySettings
from icm.envs.spaces.observations import ObservationLayout
from icm.nets.images import Pixels, image_encoder
from icm.nets.memory import run_padded
from tests.support import SMALL, trainer_for
from tests.tiny_envs import Sampled

PICTURE = spaces.Box(0, 255, (20, 14, 3), np.uint8)
(LEAF,) = ObservationLayout(PICTURE).leaves


@pytest.mark.parametrize("size", [1, 7, 64])
def test_the_compiled_gru_matches_torchs_in_outputs_and_gradients(size):
    torch.manual_seed(0)
    gru, lengths = torch.nn.GRU(size, size), [3, 1, 9, 1, 4]
    inputs, states, slopes = torch.randn(3, sum(lengths), size)
    inputs.requires_grad_()
    results = []
    for run in (unroll_gru, run_padded):
        outputs = run(gru, inputs, states, lengths)
        results.append((outputs, *torch.autograd.grad(outputs, (inputs, *gru.parameters()), slopes)))
    torch.testing.assert_close(*results, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize(("engine", "runner"), [("auto", unroll_gru), ("torch", run_padded)])
def test_the_torch_engine_by_name_uses_no_kernel(engine, runner):
    with trainer_for("CartPole-v1", {"policy.memory": "gru", "engine": engine}) as trainer:
        assert trainer.policy.memory.run_sequences is runner


def test_pixels_keep_their_places_whatever_their_layout():
    image = torch.randint(256, (2, 6, 20, 14), dtype=torch.uint8)
    seen = Pixels(LEAF, standardized=False)(image)
    assert seen.is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(seen, image / 255)


def test_standardised_pictures_lose_their_brightness_and_a_flat_one_stays_flat():
    dim = torch.randint(100, (1, 3, 20, 14), dtype=torch.uint8)
    seen = Pixels(LEAF, standardized=True)(torch.cat([dim, dim + 150, torch.full_like(dim, 9)]))
    torch.testing.assert_close(seen[0], seen[1])
    assert float(seen[0].std()) == pytest.approx(1, abs=0.05) and seen[2].abs().max() < 1e-4


def test_given_convolutions_set_the_number_of_features():
    layers = [{"filters": 4, "kernel": 4, "stride": 2}, {"filters": 5, "kernel": 3, "stride": 2, "padding": 1}]
    encoder, outputs = image_encoder(LEAF, 2, PolicySettings(convolutions=layers, image_features=None))
    assert encoder(torch.zeros(1, 6, 20, 14)).shape == (1, outputs) == (1, 5 * 5 * 3)  # by way of 9x6
    with pytest.raises(InputError, match="layer 2 has a kernel of 7, but only 9x6 is left"):
        image_encoder(LEAF, 1, PolicySettings(convolutions=[layers[0], {"filters": 1, "kernel": 7}]))


@pytest.mark.parametrize("memory", ["none", "lstm"])
def test_values_from_acting_are_those_of_a_second_pass(memory):
    space = spaces.Dict(camera=PICTURE, cell=spaces.Discrete(3), speed=spaces.Box(990, 1010, (2,)))
    settings = {"policy.memory": memory, "env.num_envs": 2, "env.max_episode_steps": 9, "policy.image_features": 8}
    with trainer_for(lambda: Sampled(space, spaces.Discrete(3)), settings) as trainer:
        trainer.collector.collect(0)
        assert trainer.ppo.engine.actor.values() is None  # the statistics are about to change
        trainer.storage.after_update()
        trainer.update()
        trainer.collector.collect(1)
        encoded, results = [], []
        trainer.policy.encoder.images[0].register_forward_hook(lambda *hooked: encoded.append(len(hooked[2])))
        for _ in range(2):  # what acting left is used up by the first
            trainer.ppo.compute_returns()
            results.append((trainer.storage.fields.value_preds.clone(), trainer.storage.fields.returns.clone()))
    assert encoded[0] == 2 and 130 in encoded
    torch.testing.assert_close(*results)


def test_convolutions_that_leave_too_much_are_refused():
    with pytest.raises(InputError, match="too many for the dense layer"):
        image_encoder(LEAF, 1, PolicySettings(convolutions=[{"filters": 2048, "kernel": 1, "padding": 64}]))


@pytest.mark.parametrize(
    "change", [{"standardize_images": True}, {"image_activation": "elu"}, {"convolutions": {"filters": 1, "kernel": 1}}]
)
def test_init_from_refuses_weights_that_saw_pictures_differently(tmp_path, change):
    def pictures():
        return Sampled(PICTURE, spaces.Discrete(3))

    icm.train(pictures, 64, 0, tmp_path, SMALL)
    with (
        pytest.raises(InputError, match=next(iter(change))),
        trainer_for(pictures, {"init_from": tmp_path, "policy": change}),
    ):
        pass
