"""Function-preserving expansion of a trained network into a wider or deeper one."""

from __future__ import annotations

from itertools import accumulate

import torch
from torch import nn

from edgeheads.model.architecture import Architecture
from edgeheads.model.blocks import DILATIONS, Residual
from edgeheads.model.network import Network
from edgeheads.model.priors import ALIGNMENT
from edgeheads.utils.errors import InputError

INITIAL_RESIDUAL_BIAS = 1e-4  # the output of an added residual branch: at exactly 0, its ReLU would pass no gradient


@torch.no_grad()
def expand_model(source: Network, architecture: Architecture) -> Network:
    """Return a network of `architecture` that has the same output as `source`. Both are put in evaluation mode.

    Added channels are initialized randomly, and existing channels give them zero weight. Added residual blocks start
    as the identity.

    Raises:
        InputError: `architecture` lacks a layer of `source`, or has a narrower one.
    """
    expanded = Network(architecture).eval()
    for module in expanded.modules():
        if isinstance(module, Residual):
            last_norm = [layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)][-1]
            last_norm.weight.zero_()
            last_norm.bias.fill_(INITIAL_RESIDUAL_BIAS)
    test_input = torch.randint(256, (1, 2 * ALIGNMENT, 2 * ALIGNMENT, 3))
    try:
        _copy_weights(source, expanded)
        torch.testing.assert_close(expanded(test_input), source.eval()(test_input), atol=0.05, rtol=0.01)
    except (AssertionError, KeyError, RuntimeError, ValueError) as error:
        raise InputError("to expand a model, architecture must have all of its layers, none narrower") from error
    return expanded


def _copy_weights(source: Network, expanded: Network) -> None:
    """Copy each tensor into the leading channels of its counterpart, separately for each concatenated input."""
    expanded_state = expanded.state_dict()
    source_widths, expanded_widths = _get_concatenated_widths(source), _get_concatenated_widths(expanded)
    for name, tensor in source.state_dict().items():
        destination = expanded_state[name][: len(tensor)] if tensor.ndim else expanded_state[name]
        if tensor.ndim < 4:
            destination.copy_(tensor)
            continue
        destination.zero_()
        segments = tensor.split(source_widths.get(name, [tensor.shape[1]]), 1)
        offsets = accumulate(expanded_widths.get(name, []), initial=0)
        for segment, offset in zip(segments, offsets, strict=False):
            destination.narrow(1, offset, segment.shape[1]).copy_(segment)


def _get_concatenated_widths(network: Network) -> dict[str, list[int]]:
    """Return the channel counts of the inputs that are concatenated for a convolution, by the name of its weight."""
    architecture = network.architecture
    widths: dict[str, list[int]] = {}
    for index, stage in enumerate(architecture.stages):
        if architecture.dense and stage.dense:
            dense_widths = [stage.width] + [stage.growth] * stage.dense
            for layer_index in range(stage.dense):
                widths[f"stages.{index}.dense.layers.{layer_index}.0"] = dense_widths[: layer_index + 1]
            widths[f"stages.{index}.compression"] = dense_widths
    for index, level in enumerate(reversed(architecture.levels[:-1])):
        widths[f"fusions.{index}.{'reduce' if architecture.mdc else 0}"] = [level.up, level.tap]
        if architecture.mdc:
            widths[f"heads.{index + 1}.0"] = widths[f"ups.{index + 1}"] = [level.width] * (1 + len(DILATIONS))
    return {f"{name}.conv.weight": input_widths for name, input_widths in widths.items()}
