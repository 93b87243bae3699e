import pytest
import torch
from threadpoolctl import threadpool_limits

# Tests run side by side, and BLAS threads would wait on each other.
threadpool_limits(1)


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """pykan and kan2c both write into the working folder by default."""
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    torch.set_num_threads(1)
