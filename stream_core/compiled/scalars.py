"""Conversions for compiled code, in which `float` and `int` leave a narrow number narrow.

A function is compiled once for each combination of argument types, and a constant counts as a type of its own. These
keep the combinations few.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

float64 = cast(Callable[[Any], float], np.float64)
float32 = cast(Callable[[Any], float], np.float32)
int64 = cast(Callable[[Any], int], np.int64)
boolean = cast(Callable[[Any], bool], np.bool_)
