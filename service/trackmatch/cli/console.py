"""Progress, notes and logs. They go to standard error, so that a command's results can be piped."""

import logging

from rich.console import Console
from rich.progress import Progress

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress() -> Progress:
    """Progress bars that vanish when done, and show only on a terminal."""
    return Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)


def start_logging() -> None:
    """Log with times and levels, as the commands that run as services do."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
