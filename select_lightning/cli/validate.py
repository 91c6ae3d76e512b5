"""select-lightning validate"""

from typing import Literal

from select_lightning.cli.trained import checkpoint_parser, open_trained
from select_lightning.core.errors import require
from select_lightning.runs.terminal import Narrator


def run(arguments: list[str], command: Literal["validate", "test"] = "validate") -> None:
    split = "val_split" if command == "validate" else "test_split"
    description = (
        "Score a checkpoint with its own data and model settings. Options of fit, such as --data.root "
        f"or --data.{split}, override them. Nothing is written."
    )
    known, overrides = checkpoint_parser(command, description).parse_known_args(arguments)
    experiment = open_trained(command, known.ckpt_path, overrides)
    model, data = experiment.model, experiment.datamodule
    require(len(getattr(data, split)) > 0, f"data.{split}", getattr(data, split), "a list of the parts to score")
    trainer = experiment.build_trainer([Narrator(experiment.terminal, None)])
    getattr(trainer, command)(model, datamodule=data, verbose=False)
    assert model.scores is not None
    experiment.terminal.show_scores(model.scores)
