"""Built as a wheel and installed elsewhere, it has everything that it needs."""

import re
import shutil
import subprocess
import sys
import sysconfig
from functools import partial
from pathlib import Path

import requests

from support.server import Server

ROOT = Path(__file__).parents[2]
PACKAGED = ("setup.py", "pyproject.toml", "README.md", "LICENSE", "src", "couchapps", "etc")


def test_the_wheel_serves_the_demo_and_its_pages(tmp_path, both_stores):
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    for name in PACKAGED:
        copy = (
            partial(shutil.copytree, ignore=shutil.ignore_patterns("*.egg-info", "__pycache__"))
            if (ROOT / name).is_dir()
            else shutil.copy
        )
        copy(ROOT / name, source / name)
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, source], check=True
    )
    # Without `site`, Python does not see the checkout, but only the wheel's files and the libraries.
    only_the_wheel = {
        "env": {"PYTHONPATH": f"{site}:{sysconfig.get_path('purelib')}"},
        "prefix": (sys.executable, "-S"),
    }
    with Server(
        tmp_path / "data", "--demo", "--dev-user", "ops", *both_stores(), configs=None, **only_the_wheel
    ) as server:
        name = server.client.names(request_type="Resubmission")[0]
        page = requests.get(f"{server.url}/reqmgr2/fetch", params={"rid": name})
        assert "12000" in page.text.replace(",", "")
        assets = re.findall(r'(?:src|href)="(/[^"]+\.(?:js|css|svg)[^"]*)"', page.text)
        assert assets and all(requests.get(server.url + asset).ok for asset in assets)
