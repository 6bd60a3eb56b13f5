"""Small pieces of the sentences that users read."""

from collections.abc import Callable, Sequence


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that a terminal does not act on them."""
    return text if text.isprintable() else repr(text)[1:-1]


def counted(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def listed(names: Sequence[str], most: int = 5, show: Callable[[str], str] = printable) -> str:
    shown = ", ".join(map(show, names[:most]))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def http_url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
