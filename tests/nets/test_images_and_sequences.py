import numpy as np
import pytest
import torch
from gymnasium import spaces

import icm
from icm import InputError
from icm.compiled.gru import unroll_gru
from icm.config import load_settings
from icm.config.settings import PolicySettings
from icm.envs.spaces.observations import ObservationLayout
from icm.nets.images import GreyConvolution, Pixels, image_encoder
from icm.nets.memory import run_padded
from icm.runs.learner import open_learner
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
    seen = Pixels(LEAF, 2, PolicySettings()).eval()(image)
    assert seen.is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(seen, image / 255)


def test_standardised_pictures_lose_their_brightness_and_a_flat_one_stays_flat():
    dim = torch.randint(100, (1, 3, 20, 14), dtype=torch.uint8)
    pixels = Pixels(LEAF, 1, PolicySettings(standardize_images=True, center_images=False))
    seen = pixels(torch.cat([dim, dim + 150, torch.full_like(dim, 9)]))
    torch.testing.assert_close(seen[0], seen[1])
    assert float(seen[0].std()) == pytest.approx(1, abs=0.05) and seen[2].abs().max() < 1e-4


def test_the_first_batch_that_is_learned_from_centres_all_later_ones():
    pixels, first = Pixels(LEAF, 1, PolicySettings()), torch.zeros(2, 3, 20, 14, dtype=torch.uint8)
    first[1] = 255  # a mean of 0.5, and a standard deviation of 0.5
    pixels(first)
    restored = Pixels(LEAF, 1, PolicySettings())
    restored.load_state_dict(pixels.state_dict())
    for module in (pixels, restored):
        assert module(torch.full_like(first, 51)).unique().tolist() == pytest.approx([(0.2 - 0.5) / 0.5], abs=2e-3)


@pytest.mark.parametrize(("kernel", "stride", "side"), [(6, 3, 42), (8, 4, 43), (2, 2, 7)])
def test_a_grey_picture_in_blocks_gives_the_plain_convolution_and_its_gradient(kernel, stride, side):
    layer, image, results = GreyConvolution(1, 5, kernel, stride), torch.rand(3, 1, side, side + 2), []
    for is_in_blocks in (True, False):
        outputs = layer.train(is_in_blocks)(image)
        results.append((outputs, torch.autograd.grad(outputs.square().mean(), layer.weight)))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(
    ("setting", "in_hardware", "is_used"), [("auto", True, True), ("auto", False, False), (True, False, True)]
)
def test_bfloat16_is_only_for_training_and_stays_close(monkeypatch, setting, in_hardware, is_used):
    monkeypatch.setattr("icm.nets.images.has_bfloat16", lambda: in_hardware)
    encoder, _ = image_encoder(LEAF, 1, PolicySettings(bfloat16=setting, center_images=False))
    image, dtypes = torch.randint(256, (4, 3, 20, 14), dtype=torch.uint8), []
    encoder[1].register_forward_hook(lambda *hooked: dtypes.append(hooked[2].dtype))
    trained, used = encoder.train()(image), encoder.eval()(image)
    assert dtypes == [torch.bfloat16 if is_used else torch.float32, torch.float32]
    torch.testing.assert_close(trained, used, rtol=0, atol=0.05)


@pytest.mark.parametrize(
    ("sides", "fine", "coarse"),
    [
        ((64, 64), 64 * 6 * 6, 32 * 4 * 4),  # by way of 31 and 14, or of 15 and 8
        ((96, 96), 64 * 6 * 6, 32 * 6 * 6),
        ((210, 160), 64 * 6 * 4, 32 * 4 * 3),
        ((64, 400), 64 * 1 * 6, 32 * 1 * 4),
        ((42, 42), 32 * 6 * 6, 32 * 6 * 6),
    ],
)
def test_large_pictures_get_the_fine_layers(sides, fine, coarse):
    (leaf,) = ObservationLayout(spaces.Box(0, 255, (*sides, 3), np.uint8)).leaves
    for fine_images, wanted in ((True, fine), (False, coarse)):
        encoder, outputs = image_encoder(leaf, 1, PolicySettings(fine_images=fine_images, image_features=None))
        assert encoder(torch.zeros(1, 3, *sides)).shape == (1, outputs) == (1, wanted)


def large_pictures():
    return Sampled(spaces.Box(0, 255, (64, 64, 3), np.uint8), spaces.Discrete(2))


@pytest.mark.parametrize(("config", "filters", "factor"), [("", 32, 2), ("format: 2", 16, 6)])
def test_the_fine_layers_learn_at_a_lower_rate_and_no_earlier_run_has_them(tmp_path, config, filters, factor):
    (tmp_path / "config.yaml").write_text(config)
    with open_learner(load_settings(tmp_path / "config.yaml", values=SMALL), large_pictures) as trainer:
        first = next(part for part in trainer.policy.modules() if isinstance(part, torch.nn.Conv2d))
        assert (first.out_channels, trainer.aids.steering.rate_factor) == (filters, factor)


def test_init_from_keeps_the_layers_of_its_run(tmp_path):
    icm.train(large_pictures, 64, 0, tmp_path / "a", SMALL | {"policy.fine_images": False})
    later = SMALL | {"init_from": str(tmp_path / "a")}
    icm.train(large_pictures, 64, 0, tmp_path / "b", later)
    assert "fine_images: false" in (tmp_path / "b" / "config.yaml").read_text()
    with pytest.raises(InputError, match=r"need policy\.fine_images=false"):
        icm.train(large_pictures, 64, 0, tmp_path / "c", later | {"policy.fine_images": True})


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
        assert trainer.collector.collect(0).values is None  # the statistics are about to change
        trainer.storage.after_update()
        trainer.update()
        rollout = trainer.collector.collect(1)
        encoded, results = [], []
        trainer.policy.encoder.images[0].register_forward_hook(lambda *hooked: encoded.append(len(hooked[2])))
        for known in (rollout.values, None):
            trainer.ppo.compute_returns(known)
            results.append((trainer.storage.fields.value_preds.clone(), trainer.storage.fields.returns.clone()))
    assert encoded[0] == 2 and 130 in encoded
    torch.testing.assert_close(*results)


def test_convolutions_that_leave_too_much_are_refused():
    with pytest.raises(InputError, match="too many for the dense layer"):
        image_encoder(LEAF, 1, PolicySettings(convolutions=[{"filters": 2048, "kernel": 1, "padding": 64}]))


@pytest.mark.parametrize(
    "change",
    [
        {"standardize_images": True},
        {"center_images": False},
        {"image_activation": "elu"},
        {"convolutions": {"filters": 1, "kernel": 1}},
    ],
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
