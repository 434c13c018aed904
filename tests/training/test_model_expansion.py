import cv2
import pytest

# ruff: noqa: E402
torch = pytest.importorskip("torch")

from edgeheads.model.architecture import ARCHITECTURES, SMALL
from edgeheads.model.artifacts import resolve_model_directory
from edgeheads.model.network import load_network
from edgeheads.samples import PORTRAIT
from edgeheads.training.model_expansion import expand_model
from edgeheads.utils.errors import InputError


@pytest.fixture
def nano():
    torch.manual_seed(0)
    return load_network(resolve_model_directory("nano"))


@pytest.fixture
def images():
    return torch.from_numpy(cv2.resize(cv2.imread(str(PORTRAIT)), (192, 128)))[None]


def test_expansion_preserves_output(nano, images):
    with torch.no_grad():
        torch.testing.assert_close(expand_model(nano, SMALL)(images), nano(images), atol=0.01, rtol=0)


def test_most_filters_of_every_layer_receive_gradients_after_expansion(nano, images):
    expanded = expand_model(nano, SMALL).train()
    optimizer = torch.optim.Adam(expanded.parameters(), 1e-3)
    for _ in range(4):
        optimizer.zero_grad()
        expanded(torch.cat([images, images.flip(2)])).square().mean().backward()
        optimizer.step()
    active_fractions = {
        name: (parameter.grad.flatten(1) != 0).any(1).float().mean()
        for name, parameter in expanded.named_parameters()
        if parameter.ndim > 1
    }
    assert min(active_fractions.values()) > 0.9, active_fractions


@pytest.mark.parametrize("name", ["paper", "nano-darknet", "nano-drnet", "nano-four-scales"])
def test_architecture_with_missing_layer_is_rejected(nano, name):
    with pytest.raises(InputError, match="all of its layers"):
        expand_model(nano, ARCHITECTURES[name])


def test_narrower_architecture_is_rejected(nano):
    with pytest.raises(InputError, match="none narrower"):
        expand_model(expand_model(nano, SMALL), nano.architecture)
