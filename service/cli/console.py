"""What commands say beside their results. It all goes to standard error, so that results can be piped."""

from rich.console import Console
from rich.progress import Progress

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress() -> Progress:
    """Progress bars that vanish when done, and show only on a terminal."""
    return Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)


def compile_matcher() -> None:
    """Load the compiled code, and say so if that will take a while."""
    from stream_core import Matcher, is_cached

    if not is_cached():
        console.print("Compiling the matcher for this CPU. That takes under a minute and happens once.")
    Matcher.compile()
