import pytest

# ruff: noqa: E402
torch = pytest.importorskip("torch")

from edgeheads.model.box_coder import BOX_GAIN
from edgeheads.training.config import AssignerConfig, LossConfig
from edgeheads.training.loss import DetectionLoss
from edgeheads.training.targets import LossWeights, Targets
from tests.training.factories import CROP_SIZE, create_prior_grid

BOXES = torch.tensor([[[3.0, 2, 9, 9], [12, 3, 19, 11], [30, 40, 110, 125], [0, 0, 0, 0]]])


def compute_loss(grid, raw, teacher_predictions=None, **weights):
    """The crop has three heads, and its top right corner is ignored."""
    ignored = torch.zeros(1, CROP_SIZE // 4, CROP_SIZE // 4, dtype=torch.bool)
    ignored[:, :8, 24:] = True
    targets = Targets(BOXES, torch.tensor([[True, True, True, False]]), ignored)
    loss = DetectionLoss(grid, LossConfig(), AssignerConfig())
    return loss.compute_loss(grid.decode_output(raw), targets, LossWeights(**weights), teacher_predictions)


def compute_gradient(grid, teacher_predictions=None, **weights):
    raw = torch.zeros(1, len(grid.priors), 5, requires_grad=True)
    compute_loss(grid, raw, teacher_predictions, **weights).backward()
    return raw.grad[0]


@pytest.mark.parametrize("architecture_name", ["nano", "paper", "nano-four-scales"])
def test_gradient_descent_fits_each_head_and_skips_ignored_regions(architecture_name):
    grid = create_prior_grid(architecture_name, (10, 70))
    raw = torch.zeros(1, len(grid.priors), 5, requires_grad=True)
    optimizer = torch.optim.Adam([raw], 0.025 / BOX_GAIN)
    for _ in range(120):
        optimizer.zero_grad()
        compute_loss(grid, raw).backward()
        optimizer.step()
    is_ignored = (grid.priors[:, 0] >= 96) & (grid.priors[:, 1] < 32)
    assert (raw[0, is_ignored] == 0).all()
    detections, heads = grid.decode_output(raw.detach()).boxes[0, raw[0, :, 4] > 0.5], BOXES[0, :3]
    errors = (detections[:, None] - heads).abs().amax(-1) / (heads[:, 2] - heads[:, 0])
    assert errors.amin(0).max() < 0.15 and errors.amin(1).max() < 0.15


def test_negative_weight_scales_only_negative_priors():
    grid = create_prior_grid(anchor_range=(10, 70))
    weights = torch.where(grid.priors[:, 0] < 64, 4.0, 1.0)
    baseline = compute_gradient(grid)
    is_positive = baseline[:, :4].any(1)
    assert (is_positive & (weights == 4)).any()
    expected = baseline * torch.where(is_positive, 1.0, weights)[:, None]
    torch.testing.assert_close(compute_gradient(grid, negative=weights[None]), expected, rtol=1e-4, atol=0)


def test_label_and_teacher_weights_scale_their_own_terms():
    torch.manual_seed(0)
    grid = create_prior_grid(anchor_range=(10, 70))
    teacher = grid.decode_output(torch.randn(1, len(grid.priors), 5))
    label_gradient = compute_gradient(grid)
    teacher_gradient = compute_gradient(grid, teacher) - label_gradient
    assert teacher_gradient.any(1).all()  # ignored regions included
    label_weights, teacher_weights = torch.randint(3, (2, 1, len(grid.priors))).float()
    gradient = compute_gradient(grid, teacher, label=label_weights, teacher=teacher_weights)
    torch.testing.assert_close(gradient, label_weights.T * label_gradient + teacher_weights.T * teacher_gradient)
