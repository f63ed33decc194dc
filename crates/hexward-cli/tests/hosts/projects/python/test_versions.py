from pathlib import Path

from packaging.version import Version


def test_a_saved_version_is_newer_than_its_candidate(tmp_path: Path) -> None:
    file = tmp_path / "version"
    file.write_text("1.0")
    assert Version(file.read_text()) > Version("1.0rc1")
