"""Each method's defining behaviour, in a scene where every other method picks something else; and worked examples."""

import math
from collections import Counter

import pytest
import torch
from scenes import SURE, Point, Scene, Written, at, crowd

from select_lightning import strategies
from select_lightning.geometry import Point as Single
from select_lightning.geometry.points import components
from select_lightning.geometry.voxels import Voxels
from select_lightning.strategies import (
    Annotator,
    Badge,
    Basal,
    Entropy,
    Frugal,
    Hpal,
    Lidal,
    Margin,
    Random,
    Redal,
    Select,
)
from select_lightning.strategies.basal import merged_ranks
from select_lightning.strategies.core_set import farthest
from select_lightning.strategies.hpal import hierarchical_margin, unsuppressed
from select_lightning.strategies.lidal import Frame, compared, spread_out, windows
from select_lightning.strategies.redal import decayed, surface_variation
from select_lightning.strategies.shortlist import Shortlist
from select_lightning.strategies.ssdr import mixed_over_graph, uncertainty

FLAT, TORN, UNSURE, OTHER = (0.34, 0.33, 0.33), (0.5, 0.5, 0), (0.6, 0.3, 0.1), (0.01, 0.98, 0.01)
NO_RULE = ("Need", "Pool", "QueryStrategy", "Scorer", "View", "Full", "Replay", "Sqn", "Curious")
METHODS = [name for name in strategies.__all__ if name not in NO_RULE]


def lures():
    """What the plain measures of uncertainty fall for."""
    return [*at("flat", 50, FLAT, f=(0.01, 0)), *at("split", 54, SURE, OTHER), *at("dense", 58, *[UNSURE] * 5)]


class Linear(Written):
    def classify(self, features):
        return torch.nn.functional.pad(features, (0, 1), value=-30)


def block(name, x, sides, z=3):
    cells = torch.cartesian_prod(*(torch.arange(side) for side in sides)).view(-1, 3) * 0.2
    return [Point(name, (x + dx, dy, z + dz)) for dx, dy, dz in cells.tolist()]


def street():
    ground = [Point("ground", (x, y, 0)) for x in range(-2, 40) for y in range(-2, 4)]
    return [*ground, *block("small", 0, (1, 1, 2)), *block("middling", 10, (4, 4, 4)), *block("large", 20, (30, 2, 20))]


def two_frames():
    """The car moved 7 m. One place is called something else from the second pose."""
    place = [*lures(), *crowd()]
    moved = [
        Point(point.name, (point.xyz[0] - 7, *point.xyz[1:]), point.p, point.f)
        for point in [*at("disputed", 9, OTHER), *place]
    ]
    return Scene({"s/0": [*at("disputed", 9), *place], "s/1": moved}, poses={"s/1": 7})


def one(*voxels, model=None):
    return Scene({"a": [point for voxel in voxels for point in voxel]}, model)


def redal_scene():
    scans = {f"a{n}": [*at("alike", 0, FLAT, f=(9, 0)), *crowd(2)] for n in range(3)}
    others = [*at("new", 3, (0.45, 0.3, 0.25), f=(0.5, 1)), *at("far", 6, (0.9, 0.1, 0), f=(0, 50))]
    return Scene({**scans, "b": [*at("alike", 0, (0.36, 0.32, 0.32), f=(9, 0)), *others, *crowd(2)]})


def rare(x):
    return at("rare", x, *[(0.3, 0.6, 0.1)] * 6)


PAD = at("big", 90, *[SURE] * 30, z=9)
SCENES = {
    "Entropy": (
        one(at("it", 0, FLAT, SURE, SURE), at("torn", 3, TORN), at("split", 6, SURE, OTHER), crowd(), PAD),
        ["it"],
    ),
    "Margin": (
        one(
            at("it", 0, *[(0.6, 0.4, 0)] * 3),
            at("mostly", 3, *[FLAT] * 5, UNSURE),
            at("one", 6, (0.1, 0.6, 0.3), (0.1, 0.6, 0.3)),
            at("lone", 9, (0.1, 0.7, 0.2)),
            crowd(),
            PAD,
        ),
        ["it"],
    ),
    "Annotator": (one(lures(), crowd(f=(1, 0), count=250), at("it", 70, SURE, OTHER, (0.01, 0.01, 0.98)), PAD), ["it"]),
    "CoreSet": (
        Scene(
            {
                "a": [
                    *at("known", 0, f=(20, 0), label=0),
                    *at("like it", 3, f=(19, 0)),
                    *at("far", 6, f=(0, 9)),
                    *lures(),
                    *crowd(),
                ],
                "b": [*at("twin", 0, f=(0, 9)), *at("next", 6, f=(0, -5)), *lures(), *crowd()],
            }
        ),
        ["far", "next"],
    ),
    "Badge": (
        Scene(
            {
                "a": [*at("one", 0, FLAT, f=(0.9, 0)), *crowd(6)],
                "b": [
                    *at("twin", 0, FLAT, f=(0.89, 0)),
                    *at("other", 70, UNSURE, f=(0, 1.2)),
                    *at("like", 77, (0.34, 0.33, 0.33), f=(0.88, 0)),
                ],
            }
        ),
        ["one", "other"],
    ),
    "Bgadl": (
        one(
            at("it", 0, f=(30, 15)),
            at("only unsure", 3, f=(0.01, 0)),
            at("far", 6, f=(40, -30)),
            crowd(f=(0.3, 0)),
            model=Linear(),
        ),
        ["it"],
    ),
    "Redal": (redal_scene(), ["alike", "new", "alike", "alike"]),
    "Lidal": (two_frames(), ["disputed", "crowd"]),
    "Ssdr": (one(rare(0), rare(3), at("common", 6, *[UNSURE] * 9), lures(), crowd(), PAD), ["rare"]),
    "Basal": (Scene({f"s{n}": street() for n in range(4)}), ["middling", "large", "ground", "small"]),
    "Hpal": (
        one(
            at("known", 0, f=(1, 0), label=0, y=0.9),
            at("beside it", 0, TORN, FLAT, f=(1, 0.1), y=1.1),
            at("it", 5, *[TORN] * 3, UNSURE),
            lures()[1:],
            crowd(),
            PAD,
        ),
        ["it"],
    ),
}


@pytest.mark.parametrize("name", SCENES)
def test_only_this_method_picks_so(name):
    scene, expected = SCENES[name]
    assert scene.picked(getattr(strategies, name)()) == expected
    assert [other for other in METHODS if scene.picked(getattr(strategies, other)()) == expected] == [name]


def test_milan_takes_the_centre_of_the_largest_cluster_without_a_label_and_asks_no_model():
    def ring(name, value, count, label=None):
        """The same height, range and shape everywhere, so that only the attributes tell points apart."""
        return [
            Point(
                name + " centre" * (n == count // 2),
                (100, 0, 0),
                f=(value + (n - count // 2) / 50,) * 2,
                label=label if n == 0 else None,
            )
            for n in range(count)
        ]

    places = [
        (x * a, y * b, 0)
        for x, y in ((16, 63), (25, 60), (33, 56), (39, 52))
        for x, y in ((x, y), (y, x))
        for a in (1, -1)
        for b in (1, -1)
    ]
    points = [*ring("largest", 0, 15, label=1), *ring("middling", 1, 11), *ring("least", 2, 5)]
    for point, place in zip(points, places, strict=False):  # all exactly 65 m from the sensor
        point.xyz = place
    scene = Scene({"a": points})
    expected = ["middling centre", "least centre", "largest centre"]
    assert [
        other for other in METHODS if other != "Milan" and scene.picked(getattr(strategies, other)(), 3) == expected
    ] == []
    scene.model = None
    assert scene.picked(strategies.Milan(clusters=3), 3) == expected


def test_frugal_draws_cheap_voxels_in_dense_places_and_prefers_doubt_and_rare_classes():
    def shares(points, **settings):
        found = Counter(Scene({"a": points}, seed=seed, **settings).picked(Frugal())[0] for seed in range(150))
        return {name: count / 150 for name, count in found.items()}

    # By the definition: 1 x 5, then 9^-3 x 5, against 1 x 1 for the lone one.
    geometry = [*at("edge", 0), *at("dense", 1, *[SURE] * 9), *at("lone", 9)]
    assert shares(geometry, round_number=0)["edge"] == pytest.approx(5 / 6.007, abs=0.08)
    assert shares([*at("sure", 0), *at("unsure", 9, UNSURE)])["unsure"] == pytest.approx(0.96, abs=0.04)
    classes = [*at("common", 0), *at("rare", 9, OTHER), *at("known", 20, *[SURE] * 75, label=0)]
    assert shares(classes)["rare"] == pytest.approx(4 / 5, abs=0.08)
    ground = [point for x in range(80) for point in at("ground", 4 * x)]
    view = next(Scene({"a": [*ground, *at("high", 0, z=8.5)]}, round_number=0).map(lambda view: view))
    lift = Frugal().score(view) - Frugal(novelty=0).score(view)
    assert (lift.max() - lift.min()).exp().item() == pytest.approx((100 / 21) ** 0.7)


def test_annotators_worked_example():
    points = [*at("A", 0, (0.5, 0.4, 0.1), (0.1, 0.8, 0.1)), *at("B", 2, UNSURE, (0.5, 0.3, 0.2))]
    points += at("C", 4, *[(0.9, 0.05, 0.05)] * 2, (0.05, 0.9, 0.05), (0.05, 0.05, 0.9))
    scene = Scene({"a": points})
    for strategy, scores, pick in [
        (Margin(), [-0.7, -0.3, -0.85], "B"),
        (Entropy(), [1.36096, 1.48548, 0.569], "B"),
        (Entropy("mean"), [1.14145, 1.39047, 0.569], "B"),
        (Annotator(), [1, 0, 1.5], "C"),
    ]:
        assert next(scene.map(strategy.score)).tolist() == pytest.approx(scores, abs=1e-5)
        assert scene.picked(strategy) == [pick]


def test_the_point_cap_is_100_or_the_size_at_the_top_hundredth():
    for others, expected in ((0, 100), (150, 3)):
        scene = Scene({"a": [*at("it", 0, *[FLAT] * 120), *crowd(others, points=3)]})
        assert [len(pick.points) for pick in Entropy(cap_points=True).select(scene, 1)] == [expected]


def test_hmmus_worked_example():
    xyz = torch.tensor([[x, 0.05, 0.05] for x in (0.02, 0.06, 0.24, 0.74, 1.55)])
    p = torch.tensor([(0.5, 0.4, 0.1), (0.9, 0, 0.1), (0.8, 0.1, 0.1), (0.15, 0.25, 0.6), (0.5, 0.38, 0.12)])
    expected = [0.15610, 0.85610, 0.77610, 0.38860, 0.13332]
    assert hierarchical_margin(xyz, p, Hpal().levels).tolist() == pytest.approx(expected, abs=1e-5)


def test_a_parent_is_the_nearest_node_and_not_the_cells_own():
    xyz = torch.tensor([[x, 0, 0] for x in (0.0, 0.02, 0.98, 1.1)])
    p = torch.tensor([(1.0, 0), (1, 0), (1, 0), (0, 1)])
    assert hierarchical_margin(xyz, p, [(1, 1)]).tolist() == [2, 2, 1, 1]


def test_fdss_worked_example():
    xyz = torch.tensor([[x, 0, 0] for x in (0, 0.1, 0.15, 0.25, 0.3)])
    features = torch.tensor([(1, 0), (0.9, 0.1), (0.6, 0.8), (1, 0), (0.8, 0.7)])
    assert unsuppressed(xyz, features, (xyz[:0], features[:0]), 0.2, 0.8, count=9).tolist() == [0, 2, 3]


def test_points_are_ranked_across_scans_and_earlier_labels_suppress_nothing():
    near = [
        Point("known", (0, 0, 0), f=(1, 0), label=0),
        Point("first", (0.05, 0, 0), FLAT, (1, 0)),
        Point("alike", (0.06, 0, 0), (0.4, 0.3, 0.3), (1, 0)),
    ]
    scene = Scene({"a": [*near, *at("second", 4, UNSURE), *crowd(9)], "b": crowd(9)}, unit=Single(), allowance=2)
    found = [[scene.name(pick) for pick in Hpal(suppress=on).select_across(scene, None)] for on in (True, False)]
    assert found == [["first", "second"], ["first", "alike"]]


def test_the_lazy_farthest_point_is_the_true_one():
    rows, centres = torch.randn(2, 900, 4, generator=torch.Generator().manual_seed(0))
    bound = torch.cdist(rows, centres[:1]).amin(dim=1)
    assert farthest(rows, bound, centres[1:40]) == torch.cdist(rows, centres[:40]).amin(dim=1).argmax()


def test_badge_draws_by_the_squared_distance_between_whole_gradients():
    voxels = {"first": (FLAT, (9, 0)), "u": (UNSURE, (4, 5)), "v": ((0.2, 0.7, 0.1), (-3, 2))}
    gradient = {
        name: torch.outer(torch.tensor(p) - torch.eye(3)[p.index(max(p))], torch.tensor(f).float())
        for name, (p, f) in voxels.items()
    }
    u, v = ((gradient[name] - gradient["first"]).square().sum() for name in "uv")
    points = [point for x, (name, (p, f)) in enumerate(voxels.items()) for point in at(name, x, p, f=f)]
    found = Counter(tuple(Scene({"a": points}, seed=seed).picked(Badge(), 2)) for seed in range(400))
    assert found["first", "u"] / 400 == pytest.approx(float(u / (u + v)), abs=0.07) and len(found) == 2


def test_redals_terms():
    plane = torch.cartesian_prod(torch.arange(4.0), torch.arange(4.0), torch.zeros(1))
    cube = torch.cartesian_prod(*[torch.arange(2.0)] * 3).repeat(2, 1)
    assert surface_variation(torch.stack([plane, cube])).tolist() == pytest.approx([0, 1 / 3], abs=1e-6)
    scores = decayed(torch.tensor([0.8, 1, 0.9, 0.5]), torch.tensor([0, 0, 1, 0]), 0.5).exp()
    assert scores.tolist() == pytest.approx([0.4, 1, 0.9, 0.125])
    # At nearly equal entropy, a rough place wins on LiDAR.
    points = [
        *block("flat", 0, (9, 9, 1)),
        *(Point("rough", point.xyz, (0.981, 0.0095, 0.0095)) for point in block("", 20, (4, 4, 4))),
    ]
    assert [Scene({"a": points}).picked(Redal(surface_weight=weight)) for weight in (0.05, 0)] == [["rough"], ["flat"]]


@pytest.mark.parametrize("length", [1, 4, 5, 9])
def test_lidals_window_extends_the_other_way_at_an_end(length):
    found = list(windows(range(length), 2))
    starts = [max(min(frame - 2, length - 5), 0) for frame in range(length)]
    assert found == [
        (frame, [other for other in range(start, min(start + 5, length)) if other != frame])
        for frame, start in enumerate(starts)
    ]


def candidates(scans, **values):
    return Shortlist(
        scans, torch.arange(len(scans)), torch.ones(len(scans)).long(), {k: torch.tensor(v) for k, v in values.items()}
    )


def test_lidals_divergence_and_entropy():
    def frame(x, *p):
        return Frame(
            candidates(["s/0"] * len(p)), torch.tensor([[x + n, 0, 0] for n in range(len(p))]), torch.tensor(p)
        )

    found = compared(
        frame(0.0, (0.5, 0.5), (0.9, 0.1)),
        [frame(0.05, (0.8, 0.2)), frame(0.0, (0.5, 0.5)), frame(0.11, (0.1, 0.9))],
        0.1,
    )
    assert found["score"].tolist() == pytest.approx([math.log(0.25 / 0.16) / 4, 0], abs=1e-4)
    assert found["rank"].tolist() == pytest.approx([0.67301, 0.32508], abs=1e-4)


def test_of_two_picks_of_one_place_the_more_uncertain_stays_and_the_other_scan_moves_on():
    centre = [[x, 0.0, 0] for x in (0, 0.5, 9, 0.2, 0)]
    found = candidates(["s/0", "s/1", "s/0", "s/2", "t/0"], score=[5, 4, 3, 2, 1], rank=[1, 2, 1, 0, 0], centre=centre)
    assert spread_out(found, 1, per_scan=1) == [1, 2, 3, 4]


def test_lidal_guesses_where_frames_agree_most_and_not_twice_running():
    def frame(first, second, third):
        return [
            *at("agreed", 0, first),
            *at("nearly", 3, second),
            *at("disputed", 6, third),
            *at("too", 9, third),
            *at("same", 12),
        ]

    scene = Scene(
        {
            "s/0": frame((0.1, 0.8, 0.1), (0.1, 0.1, 0.8), OTHER),
            "s/1": frame((0.11, 0.79, 0.1), (0.15, 0.1, 0.75), SURE),
        }
    )

    def guessed():
        picks = Lidal(radius=0.5).select(scene, 1)
        return sorted((scene.name(pick), pick.guesses.tolist()) for pick in picks if pick.guesses is not None)

    assert guessed() == [("agreed", [1]), ("nearly", [2])]
    scene.guessed = {"s/0": [0], "s/1": [0]}
    assert ("nearly", [2]) in guessed() and "agreed" not in dict(guessed())


def test_ssdrs_uncertainty_and_graph():
    doubt, dominant = uncertainty(
        Voxels.in_order(torch.tensor([3])), torch.tensor([UNSURE, (0.8, 0.2, 0), (0.1, 0.4, 0.5)])
    )
    assert (doubt.tolist(), dominant.tolist()) == (pytest.approx([0.5 + 0.25 - 0.8]), [0])
    # The middle region is two points 2 m apart, so its chamfer distance from a single point is 1 + 1.
    clouds = [torch.tensor(xyz).float() for xyz in ([[0, 0, 0]], [[1, -1, 0], [1, 1, 0]], [[2, 0, 0]], [[2000, 0, 0]])]
    near, far = 1 / (1 + math.exp(-1)), 1 / (1 + math.exp(1))
    expected = [[2, 0.5, near, 0], [far, 2, far, 0], [near, 0.5, 2, 0], [0, 0, 0, 2]]
    torch.testing.assert_close(mixed_over_graph(clouds, torch.eye(4)), torch.tensor(expected))


def test_basal_starts_without_a_model_and_merges_by_rank():
    scene = Scene({f"s{n}": street() for n in range(4)}, round_number=0)
    scene.model = None
    assert scene.picked(Basal()) == ["small", "middling", "large", "ground"]
    assert merged_ranks(torch.tensor([[3.0, 2, 1], [1, 3, 2]])).tolist() == pytest.approx([4 / 3, 3 / 2, 5 / 6])
    assert components(torch.tensor([[0.0, 0, 0], [1, 1, -1], [3, 1, -1], [2, 3, 0]]), 1).tolist() == [0, 0, 2, 1]


@pytest.mark.parametrize("rule", ["kmeans", "kmeans++", "gmm"])
def test_a_clustered_subset_is_the_voxel_nearest_each_centre(rule):
    points = [
        point
        for x, (centre, step) in enumerate((centre, step) for centre in (0, 50) for step in (-2, -1, 0, 1, 2))
        for point in at(f"{centre} {step}", x, f=(centre + step, 0))
    ]
    assert sorted(Scene({"a": points}).picked(Select(stages=[1], subset_by=rule), 2)) == ["0 0", "50 0"]


def test_a_random_subset_and_no_stage_at_all_are_random():
    scene = Scene({"a": [point for x in range(50) for point in at(str(x), x, f=(x, 0))]})
    assert (
        scene.picked(Select(stages=[1], subset_by="random"), 3)
        == scene.picked(Select(stages=[]), 3)
        == scene.picked(Random(), 3)
    )


def test_curious_asks_where_it_is_unsure_of_a_rare_class():
    points = [
        *at("rare", 0, (0.1, 0.44, 0.46)),
        *at("common", 3, (0.5, 0.5, 0)),
        *crowd(400),
        *crowd(300, y=5.5, z=9.5),
    ]
    picks = [Scene({"a": points}, seed=seed).picked(strategies.Curious())[0] for seed in range(30)]
    assert picks.count("rare") > picks.count("common") and picks.count("rare") > 3 * picks.count("crowd")
