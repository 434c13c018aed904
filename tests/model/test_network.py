import pytest

from edgeheads.model.architecture import ARCHITECTURES, NANO, PAPER
from edgeheads.model.priors import generate_priors

torch = pytest.importorskip("torch")

from edgeheads.model.blocks import MDC, Conv, Dense  # noqa: E402
from edgeheads.model.network import Network  # noqa: E402


def test_paper_architecture_has_shapes_of_table_2():
    expected = {
        "stages.0.down.0": (32, 416),
        "stages.0.down.1": (64, 208),
        "stages.0.down.2": (64, 208),
        "stages.0.down": (128, 104),
        "stages.0.residual": (128, 104),
        "stages.1.down": (256, 52),
        "stages.1.residual": (256, 52),
        "stages.1.dense": (768, 52),
        "stages.1.compression": (512, 52),
        "stages.2.down": (512, 26),
        "stages.2.residual": (512, 26),
        "stages.2.dense": (1536, 26),
        "stages.2.compression": (1024, 26),
        "stages.3.down": (1024, 13),
        "stages.3.residual": (1024, 13),
        "fusions.0": (1024, 26),
        "fusions.1": (512, 52),
    }
    shapes = {}
    with torch.device("meta"):
        network = Network(PAPER)
        for name in expected:
            network.get_submodule(name).register_forward_hook(
                lambda _, __, output, name=name: shapes.update({name: output.shape})
            )
        network(torch.zeros(1, 416, 416, 3))
    assert shapes == {name: (1, channels, side, side) for name, (channels, side) in expected.items()}
    assert [len(stage.residual) for stage in network.stages] == [2, 4, 4, 4]
    assert [fusion.reduce.conv.in_channels for fusion in network.fusions] == [768, 384]


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_output_rows_match_priors_and_channels_are_aligned(name):
    architecture = ARCHITECTURES[name]
    with torch.device("meta"):
        network = Network(architecture)
        raw = network(torch.zeros(2, 64, 96, 3))
    anchors = ((8.0, 8.0),) * architecture.anchor_count
    assert raw.shape == (2, len(generate_priors(architecture, anchors, 64, 96)), 5)
    assert all(block.conv.out_channels % 16 == 0 for block in network.modules() if isinstance(block, Conv))
    block_types = {type(block) for block in network.modules()}
    assert (Dense in block_types, MDC in block_types) == (architecture.dense, architecture.mdc)


def test_fusing_preserves_output_and_original_network():
    torch.manual_seed(0)
    network, images = Network(NANO), torch.randint(0, 256, (2, 64, 96, 3), dtype=torch.uint8)
    with torch.no_grad():
        for _ in range(30):
            network(images)
        expected = network.eval()(images)
        torch.testing.assert_close(network.fused()(images), expected, atol=1e-4, rtol=0)
        assert torch.equal(network(images), expected)
    assert expected[..., :4].std() > 1e-2
