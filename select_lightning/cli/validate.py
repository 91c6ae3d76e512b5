"""select-lightning validate"""

from argparse import Namespace

from select_lightning.cli.trained import open_trained
from select_lightning.core.errors import require
from select_lightning.runs.terminal import Narrator


def run(options: Namespace) -> None:
    split = "val_split" if options.command == "validate" else "test_split"
    experiment, checkpoint = open_trained(options)
    model, data = experiment.model, experiment.datamodule
    require(len(getattr(data, split)) > 0, f"data.{split}", getattr(data, split), "a list of the parts to score")
    trainer = experiment.build_trainer([Narrator(experiment.terminal, None)])
    if options.command == "test":
        data.setup("test")
        data.splits["test"].require_none_of(checkpoint["ActiveDataModule"]["surveys"]["training"])
    getattr(trainer, options.command)(model, datamodule=data, verbose=False)
    assert model.scores is not None
    experiment.terminal.show_scores(model.scores)
