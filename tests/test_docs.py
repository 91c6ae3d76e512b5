import re
from pathlib import Path

from helpers import fit, rows

from select_lightning.data import module as data

EXAMPLES = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs" / "python.md").read_text(), re.DOTALL)


def test_the_trainer_example_runs(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(data, "SIMULATED_ROOT", root)
    exec(EXAMPLES[0], names := {})
    assert [entry.voxels for entry in names["query"].history] == [40, 40, 40]


def test_the_strategy_example_runs_by_import_path(root, finished, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(EXAMPLES[1])
    monkeypatch.syspath_prepend(tmp_path)
    assert fit(root, tmp_path / "run", "--query.strategy", "mine.MeanEntropy") == 0
    assert [row["voxels"] for row in rows(tmp_path / "run" / "rounds.csv")] == ["15"] * 3
    assert rows(tmp_path / "run" / "picks.csv") != rows(finished / "picks.csv")
