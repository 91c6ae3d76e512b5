"""select-lightning test"""

from argparse import Namespace

from select_lightning.cli import validate


def run(options: Namespace) -> None:
    validate.run(options)
