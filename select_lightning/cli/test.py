"""select-lightning test"""

from select_lightning.cli import validate


def run(arguments: list[str]) -> None:
    validate.run(arguments, "test")
