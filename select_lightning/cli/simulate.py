"""select-lightning simulate"""

from jsonargparse import ArgumentParser

from select_lightning.datasets.simulator import simulate


def run(arguments: list[str]) -> None:
    parser = ArgumentParser(prog="select-lightning simulate")
    parser.add_function_arguments(simulate, as_positional=True)
    settings = parser.parse_args(arguments)
    scans = simulate(**settings.as_dict())
    print(f"Wrote {scans:,} simulated scans to {settings.folder}. Use them with --data.root {settings.folder}")
