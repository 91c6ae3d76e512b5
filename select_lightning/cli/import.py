"""select-lightning import"""

from pathlib import Path

from select_lightning.cli.asked import open_asked, run_parser
from select_lightning.core.words import counted


def run(arguments: list[str]) -> None:
    parser = run_parser("import", "Take in answers from exported files: all of them, or none if any is wrong.")
    parser.add_argument("--input", type=Path, required=True, metavar="DIR|FILE")
    options = parser.parse_args(arguments)
    scans = open_asked(options.run_dir, options.root)
    from select_lightning.labelling.exchange import read_delivery

    store, delivery = scans.store, read_delivery(scans, options.input.expanduser())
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
