import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from docs.tables import DOCS, render

ROOT = Path(__file__).parent.parent
FOLDERS = ("app", "kernels", "simulator", "static")


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    source = tmp_path / "source"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    expected = {f"halfbyte/{path.relative_to(source)}" for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)

    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("halfbyte/")} == expected


def test_the_simulator_loads_neither_torch_nor_the_web_stack():
    script = "import sys, halfbyte.simulator; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert {"torch", "fastapi", "numba"} & set(loaded) == {"numba"}


def test_the_generated_docs_are_current():
    for name, text in render().items():
        assert (DOCS / name).read_text(encoding="utf-8") == text, "Run `make docs`."


def test_the_tests_folders_mirror_the_source():
    tests = ROOT / "tests"
    folders = {test.parent.relative_to(tests) for test in tests.glob("*/**/test_*.py")}
    assert {folder for folder in folders if not (ROOT / folder).is_dir()} == {Path("browser")}  # For static/.
