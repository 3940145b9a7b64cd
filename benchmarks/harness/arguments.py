"""The command line that all benchmark scripts share."""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from pathlib import Path


def create_parser(description: str | None) -> ArgumentParser:
    """Return a parser that has `--save`."""
    parser = ArgumentParser(description=description, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("--save", action="store_true", help="replace the stored result")
    return parser


def parse_arguments(parser: ArgumentParser, **published_values: object) -> Namespace:
    """Parse the command line, and reject `--save` for a run that differs from the published one.

    A stored result is shown beside its table's command, so a shorter run must not replace it.
    `published_values` has the arguments that this command sets; the others must keep their
    defaults. Paths and `--variant`, which selects the table, may have any value.
    """
    arguments = parser.parse_intermixed_args()
    if arguments.save:
        for name, value in vars(arguments).items():
            expected = published_values.get(name, parser.get_default(name))
            if (
                name not in ("save", "variant")
                and not isinstance(value, Path)
                and value != expected
            ):
                parser.error(f"--save needs {name}={expected}, not {value}. Remove --save.")
    return arguments
