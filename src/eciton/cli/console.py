"""Terminal output that prints user-supplied text literally."""

from rich.console import Console


def create_console() -> Console:
    """Return a console that interprets neither markup nor emoji codes."""
    return Console(markup=False, emoji=False, highlight=False)


def print_message(text: str) -> None:
    create_console().print(text, soft_wrap=True)
