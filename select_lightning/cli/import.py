"""select-lightning import"""

from argparse import Namespace
from getpass import getuser

from select_lightning.cli.asked import open_project
from select_lightning.core.words import counted
from select_lightning.labelling.exchange import read_delivery


def run(options: Namespace) -> None:
    scans = open_project(options.run_dir, options.root)
    points = scans.store.take_in(read_delivery(scans, options.input, options.all), options.person or getuser())
    print(
        f"{counted(points['answered'], 'point')} answered and {points['corrected']:,} corrected; "
        f"{points['known']:,} were known."
    )
    if points["given"]:
        print(f"{counted(points['given'], 'point')} outside the requests had labels, which count as given.")
    if points["outdated"]:
        print(
            f"{counted(points['outdated'], 'point')} had labels that were changed later, and the later ones stand. "
            "To change those, edit a new `export --all`."
        )
    still_open, total = scans.store.progress()
    print(f"{still_open:,} of {total:,} voxels are open.")
