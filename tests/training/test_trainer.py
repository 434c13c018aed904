from functools import partial
from pathlib import Path

import pytest

# ruff: noqa: E402
torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode

from edgeheads.model.artifacts import resolve_model_directory
from edgeheads.model.manifest import Manifest
from edgeheads.model.network import load_network
from edgeheads.training.config import DatasetConfig, TrainingConfig
from edgeheads.training.quantization_noise import add_quantization_noise
from edgeheads.training.trainer import Trainer
from tests.training.factories import DISTILLATION_ONLY, SUPERVISED, create_sampler

ALL_FEATURES = {"teacher": "nano", "empty_weight": 4, "activation_noise": 1, "freeze_batch_norm": True}


def create_trainer(samples, datasets=None, **settings):
    model_directory = resolve_model_directory("nano")
    network, sampler = load_network(model_directory), create_sampler(samples, datasets=datasets)
    config = TrainingConfig((SUPERVISED,), Path("unused"), batch=2, crop=64, **settings)
    return Trainer(network, Manifest.load(model_directory), sampler, config)


def compute_first_loss(samples, datasets=None, **settings):
    trainer = create_trainer(samples, datasets, **settings)
    torch.manual_seed(0)
    trainer.run_step(0, 0.5)
    return trainer.mean_loss.item()


class OperatorRecorder(TorchDispatchMode):
    """Records the sequence of operators, and those that read tensor data on the host or upload host data."""

    def __init__(self):
        super().__init__()
        self.calls, self.uncapturable = [], set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.calls.append((operator, [argument.shape for argument in args if isinstance(argument, torch.Tensor)]))
        name = operator.overloadpacket.__name__
        if name in ("index", "index_put", "index_put_"):
            is_uncapturable = any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            data_tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
            is_uncapturable = name == "lift_fresh" or not data_tags.isdisjoint(operator.tags)
        if is_uncapturable:
            self.uncapturable.add(name)
        return operator(*args, **(kwargs or {}))


def test_step_is_static_and_independent_of_host_as_cuda_graph_requires(samples):
    trainer = create_trainer(samples, **ALL_FEATURES)
    addresses = {name: tensor.data_ptr() for name, tensor in trainer.get_state().items()}
    recorders = [OperatorRecorder(), OperatorRecorder()]
    for step_count, recorder in enumerate(recorders):
        with recorder:
            trainer.run_step(step_count, 0.5)
    assert recorders[1].uncapturable == set()
    assert recorders[0].calls == recorders[1].calls
    assert addresses == {name: tensor.data_ptr() for name, tensor in trainer.get_state().items()}


def test_compiled_step_has_no_graph_breaks_and_equals_eager_step(samples, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager", fullgraph=True))
    assert compute_first_loss(samples, compile=True, **ALL_FEATURES) == compute_first_loss(samples, **ALL_FEATURES)


@pytest.mark.parametrize("freeze_batch_norm", [False, True])
def test_frozen_batch_norm_keeps_statistics_and_trains_scales(samples, freeze_batch_norm):
    trainer = create_trainer(samples, freeze_batch_norm=freeze_batch_norm)
    initial_state = {name: tensor.clone() for name, tensor in trainer.get_state().items()}
    trainer.run_step(0, 0.5)
    changed = [name for name, tensor in trainer.get_state().items() if not tensor.equal(initial_state[name])]
    assert any(".running_" in name for name in changed) != freeze_batch_norm
    assert "network.stages.0.down.norm.weight" in changed


def test_dataset_weights_reach_loss(samples):
    label_loss = compute_first_loss(samples)
    without_teacher = DatasetConfig(Path("."), teacher_weight=0, label_weight=2)
    assert compute_first_loss(samples, [without_teacher] * 4, teacher="small") == pytest.approx(2 * label_loss)
    assert compute_first_loss(samples, [DISTILLATION_ONLY] * 4) == 0
    assert compute_first_loss(samples, [DISTILLATION_ONLY] * 4, teacher="small") > 0


def test_activation_noise_affects_training_but_not_averaged_network(samples):
    assert compute_first_loss(samples, activation_noise=1) != compute_first_loss(samples)
    network, images = create_trainer(samples, activation_noise=1).ema.network, torch.rand(1, 64, 64, 3) * 255
    assert network(images).equal(network(images))


def test_activation_noise_spans_one_int8_step_and_preserves_zeros():
    torch.manual_seed(0)
    activations = torch.randn(4, 2, 32, 32).clamp(0, 2.55) * torch.tensor([1, 1 / 16])[:, None, None]
    noise = add_quantization_noise(activations, 1) - activations
    assert noise.abs().amax((0, 2, 3)).tolist() == pytest.approx([0.005, 0.005 / 8], rel=0.01)
    assert not noise[activations == 0].any()
