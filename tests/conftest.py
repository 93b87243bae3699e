import pytest
import torch
from threadpoolctl import threadpool_limits

# Tests run side by side, and BLAS threads would wait on each other.
threadpool_limits(1)


@pytest.fixture(autouse=True)
def _isolated(tmp_path, tmp_path_factory, monkeypatch):
    """pykan and kan2c both write into the working folder by default."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(
        "KAN2C_STATE", str(tmp_path_factory.getbasetemp() / f"{tmp_path.name}-state")
    )
    torch.manual_seed(0)
    torch.set_num_threads(1)
