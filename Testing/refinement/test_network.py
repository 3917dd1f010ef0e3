import numpy as np
import pytest
import torch

from MultiOrganSegLib.native import load_kernel
from MultiOrganSegLib.parallel import using_threads
from MultiOrganSegLib.refinement import inference
from MultiOrganSegLib.refinement.layers import Layer
from MultiOrganSegLib.refinement.torch_network import TorchNetwork
from MultiOrganSegLib.refinement.training import crop_loss


@pytest.mark.parametrize("shape", [(7, 21, 26), (1, 1, 1), (8, 16, 32)])
def test_cython_agrees_with_pytorch_on_any_threads(build, monkeypatch, prostate_model, shape):
    monkeypatch.setattr(
        inference, "_kernel", load_kernel(inference.__package__, "_convolve", build)
    )
    network = prostate_model.network
    channels = np.random.default_rng(0).uniform(-1, 1, (*shape, 4)).astype(np.float32)
    with torch.no_grad():
        expected = TorchNetwork.imported(network)(torch.from_numpy(channels)[None], 0)[0].numpy()
    runner = inference.Runner(network)
    alone = runner.logits(channels, 0, 16)
    with using_threads(None):
        assert np.array_equal(runner.logits(channels, 0, 16), alone)
    assert np.abs(alone - expected).max() < 1e-4


def test_undrawn_parts_and_unseen_voxels_teach_nothing():
    logits = torch.zeros((3, 4, 4, 4), requires_grad=True)
    in_view = torch.ones((4, 4, 4))
    in_view[0] = 0
    crop_loss(logits, in_view, torch.ones((1, 4, 4, 4))).backward()
    assert not logits.grad[1:].any() and not logits.grad[0, 0].any()
    assert (logits.grad[0, 1:] < 0).all()


@pytest.mark.parametrize("shape", [(2, 6, 6), (5, 1, 4), (4, 4, 4)])
def test_bfloat16_gradients_are_right_on_short_axes(shape):
    torch.manual_seed(0)
    layers = (Layer(80, (3, 3, 3)), Layer(80, (3, 3, 3)), Layer(16, (1, 1, 1)))
    module, channels, gradients = TorchNetwork(layers, 1), torch.randn(2, *shape, 4), []
    for dtype in (torch.float32, torch.bfloat16):
        module.zero_grad()
        module(channels.to(dtype), 0).float().square().sum().backward()
        gradients.append(module.steps[1].weight.grad.clone())
    assert (gradients[0] - gradients[1]).norm() < 0.2 * gradients[0].norm()
