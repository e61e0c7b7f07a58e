from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and workloads beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs ../shared, which is not here")
    return SHARED
