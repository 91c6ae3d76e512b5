import json
import re
import shutil
import subprocess
from collections import Counter
from functools import cache

import pytest
from helpers import error_of, fit, rows, summary
from scipy.stats import ttest_rel

from select_lightning.cli.main import main
from select_lightning.datasets import SemanticPOSS
from select_lightning.reports.comparison import Comparison
from select_lightning.runs import scene_file

RUN, CLASS = '=1+1<img src=x onerror="window.hit=1">|_', "=<b>car</b></script>&"


def copy_scoring(source, target, score, **changes):
    target.mkdir(parents=True)
    for name in ("rounds.csv", "picks.csv", "summary.json", "scene.json"):
        text = (source / name).read_text().replace('"car"', json.dumps(CLASS))
        (target / name).write_text(text.replace(",car,", f",'{CLASS},").replace(",car\n", f",'{CLASS}\n"))
    *earlier, last = (target / "rounds.csv").read_text().splitlines()
    cells = last.split(",")
    (target / "rounds.csv").write_text("\n".join([*earlier, ",".join([*cells[:5], str(score), *cells[6:]])]))
    (target / "summary.json").write_text(json.dumps(summary(target) | {"seed": int(target.name[4:])} | changes))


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
    assert float(first["answers"]) == 45 and float(first["scans_reached"]) == 5
    assert r'| \=1+1\<img src\=x onerror\="window.hit\=1"\>\|\_ | 2 |' in (folder / "report.md").read_text()
    latex = (folder / "report.tex").read_text().replace(r"\penalty9000{}", "")
    assert r"\textgreater{}\textbar{}\_\strut} & 2 &" in latex and r"32.0 $\pm$ 2.8" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_16_rows_with_any_names_compile_on_one_a4_page(finished, tmp_path):
    for name in [RUN, "\N{GREEK SMALL LETTER LAMDA} = 0.5", "Größe é 中", "x" * 60, *map(str, range(12))]:
        copy_scoring(finished, tmp_path / name / "seed0", 88.8)
    assert main(["report", str(tmp_path)]) == 0
    paper = r"\documentclass[a4paper]{article}\usepackage{booktabs}\begin{document}\input{report}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    log = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert "(1 page" in log and not re.search("Overfull|Missing character", log)


def verdicts(*folders):
    comparison = Comparison.read(folders)
    return {group.name: comparison.verdict(group) for group in comparison.groups}, " ".join(comparison.cautions)


def test_only_runs_that_were_scored_on_the_same_points_are_ranked(finished, tmp_path):
    copy_scoring(finished, tmp_path / "a" / "seed0", 20, simulated=False)
    copy_scoring(finished, tmp_path / "b" / "seed0", 21, simulated=False)
    copy_scoring(finished, tmp_path / "blind" / "seed0", "", simulated=False, miou=None, iou=None, support=None)
    (table := tmp_path / "blind/seed0/rounds.csv").write_text(table.read_text().splitlines()[0] + "\n0,0,1,1,1,")
    found, cautions = verdicts(tmp_path)
    assert (found["b"], found["blind"], cautions) == ("highest", "not validated", "")
    copy_scoring(finished, tmp_path / "simulated" / "seed0", 90)
    found, cautions = verdicts(tmp_path)
    assert (found["b"], found["simulated"]) == ("highest on its data", "no other row was scored on its data")
    assert "b, a on SemanticPOSS" in cautions


def test_seeds_with_other_settings_are_not_averaged(finished, tmp_path):
    for seed, change in enumerate([("", ""), ("lr: 0.01", "lr: 0.5"), ("seed_everything: 0", "seed_everything: 2")]):
        copy_scoring(finished, run := tmp_path / "exp" / f"seed{seed}", 20 + seed)
        (run / "config.yaml").write_text((finished / "config.yaml").read_text().replace(*change))
    copy_scoring(finished, tmp_path / "exp" / "seed3", 9, strategy="Random")
    sizes = {group.name: len(group.runs) for group in Comparison.read([tmp_path]).groups}
    assert sizes == {"exp": 2, "exp/seed1 (another model.lr)": 1, "exp/seed3 (another strategy)": 1}


def test_failed_runs_are_named_linked_ones_count_and_ties_have_no_winner(finished, tmp_path):
    for path, score in {"in/a/seed0": 30, "elsewhere/seed0": 30, "in/c/seed0": 20, "in/c/seed1": 22}.items():
        copy_scoring(finished, tmp_path / path, score)
    (tmp_path / "in" / "b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in" / "c" / "loop").symlink_to(tmp_path / "in")
    for failed in ("in/a/seed1", "in/d/seed0"):
        (tmp_path / failed).mkdir(parents=True)
        (tmp_path / failed / "fit.log").write_text("error")
    found, cautions = verdicts(tmp_path / "in")
    assert found == {
        "a": "level with b",
        "b": "level with a",
        "c": "9.0 lower; the highest has one seed, so the spread is unknown",
    }
    assert "a leaves out what has not finished: seed1" in cautions and "d is left out" in cautions


def test_a_report_of_two_folders_keeps_the_firsts_own_and_an_empty_table_is_named(finished, tmp_path, capsys):
    for name in "AB":
        copy_scoring(finished, tmp_path / name / "seed0", 20)
    assert main(["report", str(tmp_path / "A")]) == main(["report", str(tmp_path / "A"), str(tmp_path / "B")]) == 0
    assert [len(rows(tmp_path / "A" / name)) for name in ("report.csv", "report-with-B.csv")] == [1, 2]
    (table := tmp_path / "B/seed0/rounds.csv").write_text(table.read_text().splitlines()[0])
    assert "rounds.csv has no rounds" in error_of(main(["report", str(tmp_path / "B")]), capsys)


def test_every_run_shows_one_scan_with_its_truth_and_an_even_sample_of_picks(root, finished, tmp_path, monkeypatch):
    monkeypatch.setattr(scene_file, "PICKS", 20)
    many = ("--query.strategy=Random", "--query.per_scan=100", "--query.budget=null", "--seed_everything=1")
    assert fit(root, tmp_path, *many) == 0
    scene, other = (json.loads((run / "scene.json").read_text()) for run in (tmp_path, finished))
    layer = next(layer for layer in scene["layers"] if layer["title"] == "Picks over the truth")
    assert scene["clouds"][0] == other["clouds"][0] and layer["cloud"] == 0
    assert layer["labels"] == SemanticPOSS().open(root).truth(scene["clouds"][0]["title"].split()[-1]).tolist()
    assert len(x := layer["picks"]["xyz"][0]) == 20 and min(x) < 0 < max(x)


def test_the_plan_says_when_candidates_tie_and_when_scans_are_not_reached(root, tmp_path, capsys):
    assert fit(root, tmp_path, "--query.voxel_size=0.25", "--query.max_scans=2", "--trainer.max_epochs=3") == 0
    said = capsys.readouterr().out
    assert "(0.8 m) is coarser than the voxel of 0.25 m" in said
    assert "at most 2 of the 5 scans" in said and "it reached 2 of the 5 scans" in said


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
        (RUN, "32.0 ± 2.8", "highest of those that finished"),
        ("near", "29.0 ± 1.0", "3.0 lower, within the seeds' spread"),
        ("alone", "25.0", "7.0 lower; one seed, so the spread is unknown"),
        ("far", "20.5 ± 0.7", "11.5 lower, beyond the seeds' spread"),
    ]
    assert page.evaluate("[...document.querySelectorAll('th')].every((name) => name.scrollWidth <= name.clientWidth)")
    page.select_option("#baseline", "far")
    low, high = ttest_rel([30, 34], [20, 21]).confidence_interval()
    assert table("gains")[1][1:5] == ["+11.5", f"{low:+.1f} to {high:+.1f}", "2", "0.0"]
    page.fill("#target", "28.5")
    assert [row[1] for row in table("needed")[1:]] == ["45", "45", "not reached", "not reached"]
    picks, rounds = rows(finished / "picks.csv"), rows(finished / "rounds.csv")
    bought = dict(zip(*table("bought")[:2], strict=True))
    assert int(bought["ground"]) == Counter(row["label"] for row in picks)["ground"] and CLASS in bought
    curve = page.evaluate("document.getElementById('by-points').data[1]")
    assert curve["x"] == [int(row["total_points"]) for row in rounds] and curve["y"][-1] == 32

    page.click("#curve-legend button:has-text('far')")
    page.hover("#curve-legend button:has-text('near')")
    assert page.evaluate("document.getElementById('by-round').data.map((line) => line.opacity)")[1::2] == [
        0.15,
        1,
        0.15,
    ]

    assert page.evaluate("document.getElementById('cloud').data.map(({ x }) => x.length)")[1:] == [6, 3]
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
    absent = next(name for name, iou in summary(run)["iou"].items() if iou is None)
    assert main(["report", str(run), "--classes", "ground", "building", "Ground", absent]) == 0
    iou = summary(run)["iou"]
    assert float(rows(run / "report.csv")[0]["mean_iou_of_2_classes"]) == pytest.approx(
        (iou["ground"] + iou["building"]) / 2, abs=1e-3
    )
    assert float(rows(run / "report.csv")[0]["miou"]) == pytest.approx(summary(run)["miou"], abs=1e-3)
    for name in ("csv", "md", "tex"):
        text = (run / f"report.{name}").read_text().replace(r"\penalty9000{}", "")
        assert "not the official score" in text and f"without validation points: {absent}" in text
    assert "no class 'tree'" in error_of(main(["report", str(run), "--classes", "tree"]), capsys)
    assert "holds no run" in error_of(main(["report", str(run / "checkpoints")]), capsys)
