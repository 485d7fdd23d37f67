"""This module warns of what is likely to go badly in a request as it stands, although its author could mean it."""

from collections.abc import Iterator

from reqmgr.compiler.input_risks import input_warnings
from reqmgr.compiler.job_risks import job_warnings
from reqmgr.compiler.node_risks import node_warnings
from reqmgr.compiler.output_risks import output_warnings
from reqmgr.model.problems import Problem
from reqmgr.model.spec import Spec


def spec_warnings(spec: Spec) -> Iterator[Problem]:
    """Yield the warnings that are true of a request for as long as its spec stays as it is."""
    yield from job_warnings(spec)
    yield from node_warnings(spec)
    yield from input_warnings(spec)
    yield from output_warnings(spec)
