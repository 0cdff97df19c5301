import pytest


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Run each test in its own directory, so that messages contain short relative paths."""
    monkeypatch.chdir(tmp_path)
