"""Real data, which is kept beside the project and not in it. Tests that need it skip when it is absent."""

import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("REAL_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
needs_real_data = pytest.mark.skipif(not DATA.is_dir(), reason=f"no real data in {DATA}; set REAL_DATA")
