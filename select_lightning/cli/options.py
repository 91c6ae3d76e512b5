"""The commands and their own options. Nothing heavy is imported here, so help and usage errors come at once."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from importlib.metadata import version
from pathlib import Path

OF_THE_CONFIG = ("fit", "check")
"""Their options are the settings, which the constructors define."""
WITH_OVERRIDES = ("validate", "test", "predict", "compare", "label")
"""They also take the options of fit."""


def command_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "select-lightning",
        description="Active learning for point-cloud semantic segmentation.",
        epilog="Start with: select-lightning fit --config demo.yaml",
    )
    parser.add_argument("--version", action="version", version=version("select-lightning"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, more: str = "") -> ArgumentParser:
        more += " Options of fit, such as --data.root, apply too." * (name in WITH_OVERRIDES)
        return commands.add_parser(
            name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.{more}", allow_abbrev=False
        )

    command("fit", "train with active learning, or resume")
    command("check", "check the data and show the plan, without training")
    _checkpoint(command("validate", "score a checkpoint on the validation scans", " Nothing is written."))
    _checkpoint(command("test", "score a checkpoint on data.test_split", " Nothing is written."))
    _predict(_checkpoint(command("predict", "label every point of new scans")))
    _compare(command("compare", "run strategies or variations over several seeds", " Run it again to go on."))

    report = command("report", "draw the tables and curves of finished runs", " It writes in the first folder.")
    report.add_argument("--output", type=_path, metavar="DIR", help="write there instead")
    report.add_argument("folders", type=_path, nargs="+", metavar="DIR", help="a run_dir of fit or compare")
    report.add_argument("--classes", nargs="+", default=[], metavar="NAME", help="take mIoU over these alone")

    label = command("label", "label scans in the browser while the model learns")
    label.add_argument("folder", type=_path, metavar="DIR", help="a folder of scans, or a run to go on with")
    label.add_argument("--classes", nargs="+", default=[], metavar="NAME", help="for a folder of scans")
    label.add_argument("--run_dir", type=_path, metavar="DIR", help="runs/<the scans' folder> if unset")
    label.add_argument("--no_training", action="store_true", help="only answer, and leave the training to fit")
    _moved_scans(label)
    label.add_argument("--port", type=int, default=8765, metavar="N", help="8765 if unset; 0 takes any that is free")
    export = _run_with_scans(command("export", "write a run's open requests for another labelling tool"))
    export.add_argument("--output", type=_path, required=True, metavar="DIR")
    export.add_argument("--format", type=str.lower, choices=("csv", "ply", "las", "point_labeler"), default="csv")
    export.add_argument("--all", action="store_true", help="answered requests too, to review or correct them")
    take_in = _run_with_scans(
        command(
            "import", "take in answers from exported files or corrected predictions", " If one is wrong, none is taken."
        )
    )
    take_in.add_argument("--input", type=_path, required=True, metavar="DIR|FILE")
    take_in.add_argument("--all", action="store_true", help="of a corrected prediction, the unedited labels too")
    take_in.add_argument("--person", metavar="NAME", help="who gave these answers; your login name if unset")
    command("status", "show what is asked, answered and outstanding").add_argument(
        "run_dir", type=_path, metavar="RUN_DIR"
    )

    simulate = command("simulate", "write simulated scans in SemanticPOSS's layout")
    simulate.add_argument("folder", type=_path, metavar="DIR", help="a new or empty folder")
    for name, meaning in {
        "frames": "scans in each sequence",
        "column_step": "fire in every N-th column",
        "seed": "",
    }.items():
        simulate.add_argument(f"--{name}", type=int, default=SUPPRESS, metavar="N", help=meaning)
    return parser


def _checkpoint(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--ckpt_path", type=_path, required=True, metavar="FILE", help="a run's checkpoints/last.ckpt")
    return parser


def _run_with_scans(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("run_dir", type=_path, metavar="RUN_DIR")
    return _moved_scans(parser)


def _moved_scans(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument(
        "--data.root", dest="root", type=_path, metavar="DIR", help="where the scans are, if they moved"
    )
    return parser


def _predict(parser: ArgumentParser) -> None:
    parser.add_argument("--input", type=_path, required=True, metavar="FILE|DIR", help="clouds, or a download")
    parser.add_argument("--output", type=_path, required=True, metavar="DIR")
    parser.add_argument("--format", type=str.lower, choices=("ply", "las", "laz", "benchmark"), default="ply")
    parser.add_argument("--split", nargs="+", metavar="PART", help="take only these parts of a download, such as test")
    parser.add_argument("--columns", nargs="+", default=[], metavar="NAME", help="for files that do not name their own")
    parser.add_argument("--metres_per_unit", type=float, metavar="M", help="0.3048 for feet; it overrules the files")


def _compare(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config", "-c", action="append", default=[], metavar="NAME", help="a preset, a file or a table"
    )
    parser.add_argument("--strategies", nargs="+", default=[], metavar="NAME")
    parser.add_argument("--variations", nargs="+", default=[], metavar="CONFIG", help="overlays, one for each row")
    parser.add_argument("--seeds", nargs="+", type=int, metavar="N", help="0 1 2 if unset")
    parser.add_argument("--run_dir", metavar="DIR", help="runs go in DIR/<row>/seed<N>")
    parser.add_argument("--jobs", type=int, metavar="N", help="runs at once; as many as the GPUs allow if unset")


def _path(typed: str) -> Path:
    return Path(typed).expanduser()


def parse_command(arguments: list[str]) -> Namespace:
    """`settings` holds the words that are left for the config's parser."""
    if arguments and arguments[0] in OF_THE_CONFIG:
        return Namespace(command=arguments[0], settings=arguments[1:])
    options, settings = (parser := command_parser()).parse_known_args(arguments)
    if settings and options.command not in WITH_OVERRIDES:
        parser.error(f"{options.command} does not take {settings[0]}. See select-lightning {options.command} --help.")
    return Namespace(**vars(options), settings=settings)
