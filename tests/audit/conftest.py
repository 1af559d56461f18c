import pytest

from explorer.diagnostics.audit import subject


@pytest.fixture
def float32_alone(monkeypatch):
    """Saves two traces in each audit of a function that never reads the policy."""
    monkeypatch.setattr(subject, "POLICIES", ("float32",))
