import pytest
import torch
from helpers import batch_of

from select_lightning import SegmentationModule
from select_lightning.models import SPVCNN, MinkNet


def size(module):
    return sum(weight.numel() for weight in module.parameters())


def test_the_trunk_has_the_published_parameter_counts():
    trunk = MinkNet()
    assert size(trunk.stem) == 31_232
    assert [size(stage) for stage in trunk.encoder] == [119_104, 398_016, 1_590_656, 6_359_808]
    assert [size(stage) for stage in trunk.decoder] == [8_588_288, 2_278_912, 1_190_016, 1_165_440]
    assert size(trunk) == 21_721_472
    assert size(SPVCNN()) == 21_721_472 + 54_688


@pytest.mark.parametrize(("backbone", "total"), [(MinkNet, 21_722_830), (SPVCNN, 21_782_894)])
def test_the_total_with_fourteen_outputs(backbone, total):
    assert size(SegmentationModule(list("abcdefghijklmn"), backbone())) == total


def test_initial_weights_fill_their_range():
    trunk = MinkNet()
    for layer, bound in [(trunk.encoder[3].blocks[0].first, 27 * 128), (trunk.decoder[1].step, 8 * 128)]:
        assert layer.weight.abs().max().item() == pytest.approx(bound**-0.5, rel=1e-3)


@pytest.mark.parametrize("backbone", [MinkNet, SPVCNN])
def test_a_scan_is_predicted_the_same_whatever_shares_its_batch(backbone):
    torch.manual_seed(0)
    module = SegmentationModule(["a", "b"], backbone(width=0.2)).eval()
    scan, other = torch.randn(300, 3) * 6, torch.randn(200, 3) * 9 - 7
    alone, together = module.encode(batch_of(scan)), module.encode(batch_of(other, [], scan))
    torch.testing.assert_close(together.features[together.site_of_point[200:]], alone.features[alone.site_of_point])


@pytest.mark.parametrize("backbone", [MinkNet, SPVCNN])
def test_one_point_trains_without_spoiling_the_statistics(backbone):
    module = SegmentationModule(["a", "b"], backbone(width=0.1))
    module.encode(batch_of([1, 2, 3])).features.sum().backward()
    assert all(weight.grad.isfinite().all() for weight in module.backbone.parameters())
    assert all(buffer.isfinite().all() for buffer in module.buffers())
