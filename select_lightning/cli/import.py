"""select-lightning import"""

from argparse import Namespace

from select_lightning.cli.asked import open_asked
from select_lightning.core.words import counted
from select_lightning.labelling.exchange import read_delivery


def run(options: Namespace) -> None:
    scans = open_asked(options.run_dir, options.root)

    store, delivery = scans.store, read_delivery(scans, options.input)
    store.take_in(delivery.answers)
    before = [own.label for row in store.rows() if (own := delivery.asked[row.scan][row.point]).label != row.label]
    new, (still_open, total) = before.count(None), store.progress()
    print(
        f"{counted(new, 'point')} answered and {len(before) - new:,} corrected; "
        f"{len(delivery.answers) - len(before):,} were known."
    )
    if delivery.beyond:
        print(f"{counted(delivery.beyond, 'point')} outside the requests had labels, which were left out.")
    print(f"{still_open:,} of {total:,} voxels are open.")
