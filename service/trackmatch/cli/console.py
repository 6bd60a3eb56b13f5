"""What commands say beside their results. It all goes to standard error, so that results can be piped."""

import logging

from rich.console import Console
from rich.progress import Progress

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress() -> Progress:
    """Progress bars that vanish when done, and show only on a terminal."""
    return Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)


def start_logging() -> None:
    """For the commands that run as services."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
