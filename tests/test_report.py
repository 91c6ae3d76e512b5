import json
import shutil
from collections import Counter
from functools import cache

import pytest
from helpers import error_of, fit, rows, summary

from select_lightning.cli.main import main
from select_lightning.datasets import SemanticPOSS

RUN, CLASS = '=1+1<img src=x onerror="window.hit=1">|_', "=<b>car</b></script>&"


def copy_scoring(source, target, miou, status="finished"):
    target.mkdir(parents=True)
    for name in ("rounds.csv", "picks.csv", "summary.json", "scene.json"):
        text = (source / name).read_text().replace('"car"', json.dumps(CLASS))
        (target / name).write_text(text.replace(",car,", f",'{CLASS},").replace(",car\n", f",'{CLASS}\n"))
    *earlier, last = (target / "rounds.csv").read_text().splitlines()
    cells = last.split(",")
    (target / "rounds.csv").write_text("\n".join([*earlier, ",".join([*cells[:5], str(miou), *cells[6:]])]))
    (target / "summary.json").write_text(json.dumps(summary(target) | {"status": status}))


@pytest.fixture(scope="module")
def folder(finished, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compared")
    for name, scores in {RUN: (30, 34), "near": (28, 29, 30), "far": (20, 21), "alone": (25,)}.items():
        for seed, score in enumerate(scores):
            copy_scoring(finished, folder / name / f"seed{seed}", score)
    copy_scoring(finished, folder / "far" / "seed9", 99, status="running")
    assert main(["report", str(folder)]) == 0
    return folder


def test_the_exports_hold_means_spreads_and_points_and_names_stay_text(folder, finished):
    first = rows(folder / "report.csv")[0]
    assert (first["run"], first["seeds"], first["miou"], first["miou_sd"]) == (f"'{RUN}", "2", "32.0", "2.8284")
    assert float(first["points"]) == summary(finished)["total_points"] and f"'{CLASS}" in first
    assert r'| \=1+1\<img src\=x onerror\="window.hit\=1"\>\|\_ | 2 |' in (folder / "report.md").read_text()
    latex = (folder / "report.tex").read_text()
    assert (
        r"\textgreater{}\textbar{}\_ & 2 &" in latex and r"32.0 $\pm$ 2.8" in latex and r"\textgreater{}\& &" in latex
    )


@pytest.mark.parametrize("width", [1366, 390])
def test_the_page_works_offline_and_fits_its_window(folder, finished, browser, width):
    page, problems = browser.new_context(offline=True, viewport={"width": width, "height": 800}).new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: request.url.startswith("http") and problems.append(request.url))
    page.goto((folder / "report.html").as_uri())

    def table(section):
        return [
            [cell.strip() for cell in row.locator("th, td").all_text_contents()]
            for row in page.locator(f"#{section} tr").all()
        ]

    assert page.title().endswith(
        "simulated scans"
    ) and "far leaves out what has not finished: seed9" in page.inner_text("main")
    assert [(row[0], row[1], row[-1]) for row in table("scores")[1:]] == [
        (RUN, "32.0 ± 2.8", "highest"),
        ("alone", "25.0", "7.0 lower; one seed, so the spread is unknown"),
        ("far", "20.5 ± 0.7", "11.5 lower, beyond the seeds' spread"),
        ("near", "29.0 ± 1.0", "3.0 lower, within the seeds' spread"),
    ]
    picks, rounds = rows(finished / "picks.csv"), rows(finished / "rounds.csv")
    bought = dict(zip(*table("bought")[:2], strict=True))
    assert int(bought["ground"]) == Counter(row["label"] for row in picks)["ground"] and CLASS in bought
    curve = page.evaluate("document.getElementById('by-points').data[1]")
    assert curve["x"] == [int(row["total_points"]) for row in rounds] and curve["y"][-1] == 32

    assert page.evaluate("document.getElementById('cloud').data.length") == 2
    page.select_option("#layer", "Truth, validation scan")
    assert page.evaluate("new Set(document.getElementById('cloud').data[0].marker.color).size") > 3
    assert page.locator("#cloud canvas").count() and CLASS in page.inner_text("#cloud-legend")
    assert page.evaluate("[window.hit, document.documentElement.scrollWidth]") == [None, width]
    assert page.locator("#scores .wide").evaluate("table => table.scrollWidth <= table.clientWidth")
    assert not problems
    page.close()


def test_mixed_voxels_are_counted_from_the_labels(root, tmp_path):
    assert fit(root, tmp_path, "--query.strategy=Random", "--query.voxel_size=4", "--query.per_scan=10") == 0
    scan, classes = cache(SemanticPOSS().open(root).scan), {}
    for row in rows(tmp_path / "picks.csv"):
        cell = str((scan(row["scan"]).xyz[int(row["point"])] / 4).floor())
        classes.setdefault((int(row["round"]), row["scan"], cell), set()).add(row["label"])
    mixed = Counter(key[0] for key, own in classes.items() if len(own - {"ignore"}) > 1)
    assert summary(tmp_path)["mixed_voxels"] == [mixed[number] for number in range(3)] and len(mixed) == 3


def test_a_mean_over_chosen_classes_and_a_folder_from_the_first_release(finished, tmp_path, capsys):
    run = shutil.copytree(finished, tmp_path / "old")
    (run / "scene.json").unlink()
    (run / "summary.json").write_text(
        json.dumps({key: value for key, value in summary(run).items() if key != "mixed_voxels"})
    )
    assert main(["report", str(run), "--classes", "ground", "building"]) == 0
    iou = summary(run)["iou"]
    assert float(rows(run / "report.csv")[0]["miou"]) == pytest.approx((iou["ground"] + iou["building"]) / 2, abs=1e-3)
    assert "no class 'tree'" in error_of(main(["report", str(run), "--classes", "tree"]), capsys)
    assert "holds no run" in error_of(main(["report", str(run / "checkpoints")]), capsys)
