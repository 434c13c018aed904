import pytest

# ruff: noqa: E402
torch = pytest.importorskip("torch")

from edgeheads.training.muon import Muon


def test_muon_matches_pytorch_on_weights_of_mixed_shapes():
    torch.manual_seed(0)
    weights = [torch.randn(shape, requires_grad=True) for shape in [(16, 8, 3, 3), (16, 32, 1, 1), (32, 16, 1, 1)]]
    reference_weights = [weight.detach().flatten(1).clone().requires_grad_() for weight in weights]
    initial_weights = [weight.detach().clone() for weight in reference_weights]
    muon = Muon(weights, torch.tensor(0.1), torch.float32, momentum=0.95, weight_decay=0.025)
    reference = torch.optim.Muon(reference_weights, 0.1, weight_decay=0.025, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for actual, expected in zip(weights, reference_weights, strict=True):
            actual.grad = torch.randn_like(actual)
            expected.grad = actual.grad.flatten(1).clone()
        muon.step()
        reference.step()
    for actual, expected, initial in zip(weights, reference_weights, initial_weights, strict=True):
        assert (actual.flatten(1) - expected).norm() < 0.05 * (expected - initial).norm()
