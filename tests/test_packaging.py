import os
import re
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.rig import ROOT, SVP, read_results, svp

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DATA = {
    *(f"engines/weights/{name}.safetensors" for name in ("detector", "parser", "window")),
    "engines/weights/colours.safetensors",
    "engines/weights/objects.safetensors",
    "engines/backends/probe.jpg",
    "nodes/assets/demo.mp4",
    *(f"nodes/web/console/{file.name}" for file in (ROOT / "nodes/web/console").iterdir()),
}


def run(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """What pip can be given. The repository is a new one, so that it has uncommitted work too."""
    folder = tmp_path_factory.mktemp("packages")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    repository = folder / "svp-stream.git"
    run("git", "init", "--quiet", "--bare", repository)
    git = ("git", f"--git-dir={repository}", f"--work-tree={ROOT}")
    # Named, since footage may lie in the checkout.
    run(*git, "add", "engines", "nodes", "stream", cwd=ROOT)
    run(*git, "add", "pyproject.toml", PROJECT["readme"], *PROJECT["license-files"], cwd=ROOT)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    run(*git, *author, "commit", "--quiet", "--no-gpg-sign", "--message=test")
    return {
        "wheel": next(folder.glob("*.whl")),
        "sdist": next(folder.glob("*.tar.gz")),
        "git": f"git+{repository.as_uri()}",
    }


def test_the_wheel_and_the_sdist_hold_the_data_and_the_notices(packages):
    with zipfile.ZipFile(packages["wheel"]) as wheel, tarfile.open(packages["sdist"]) as sdist:
        in_wheel = {re.sub(r".*\.dist-info/licenses/", "", name) for name in wheel.namelist()}
        in_sdist = {name.partition("/")[2] for name in sdist.getnames()}
    assert DATA | {"LICENSE", "NOTICE"} <= in_wheel
    assert DATA | {"LICENSE", "NOTICE", "CHANGELOG.md", "constraints.txt"} <= in_sdist


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_the_main_job_runs_outside_the_checkout(packages, kind, tmp_path):
    """The dependencies are this environment's: installing torch three times takes too long."""
    site = tmp_path / "site"
    flags = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")
    run(sys.executable, "-m", "pip", "install", *flags, "--target", site, packages[kind])
    there = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = run(sys.executable, "-c", "import engines; print(engines.__file__)", **there)
    assert where.startswith(str(site))

    clip = site / "nodes/assets/demo.mp4"
    run(site / "bin/svp", "run", clip, "--duration", "1", "--out", "out", **there)
    results = read_results(tmp_path / "out/demo/results.jsonl")
    assert len(results) == 10
    assert any(person["parts"] for result in results for person in result["people"])


def test_the_version_is_shown_and_has_a_changelog():
    assert svp("--version").stdout == f"svp-stream {PROJECT['version']}\n"
    assert f"\n## {PROJECT['version']}" in (ROOT / "CHANGELOG.md").read_text()


@pytest.mark.parametrize(
    ("typed", "offered"), [("svp sea", "search"), ("svp run --backend openv", "openvino")]
)
def test_the_shell_completes(typed, offered):
    script = svp(env=os.environ | {"_SVP_COMPLETE": "source_bash"}).stdout
    words = f"COMP_WORDS=({typed}); COMP_CWORD={len(typed.split()) - 1}"
    path = f"{Path(SVP).parent}:{os.environ['PATH']}"
    session = f'{script}\n{words}; _svp_completion svp; echo "${{COMPREPLY[@]}}"'
    assert run("bash", "-c", session, env=os.environ | {"PATH": path}).split() == [offered]


def test_the_lock_pins_every_dependency_within_its_range_and_names_no_place():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    assert not any(pin.url for pin in pins)
    locked = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    extras = PROJECT["optional-dependencies"]
    for wanted in map(Requirement, PROJECT["dependencies"] + extras["cluster"] + extras["dev"]):
        if wanted.name != PROJECT["name"]:
            assert locked[canonicalize_name(wanted.name)] in wanted.specifier, wanted
