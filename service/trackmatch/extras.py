"""Libraries that only some users need."""

from importlib import import_module
from typing import Any

from trackmatch.errors import UserError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """The module, or a UserError that says which extra to install for this purpose."""
    try:
        return import_module(module)
    except ImportError:
        raise UserError(f"{purpose} needs an extra: pip install 'trackmatch[{extra}]'") from None
