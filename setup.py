"""Maps the two top-level data folders into the package. Everything else is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages("src/python"), "reqmgr.couchapps", "reqmgr.etc"],
    package_dir={"": "src/python", "reqmgr.couchapps": "couchapps", "reqmgr.etc": "etc"},
    package_data={"": ["py.typed", "**/*.json", "**/*.html", "**/*.css", "**/*.js", "**/*.svg", "**/*.toml"]},
)
