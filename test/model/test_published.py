"""The one declaration of the spec covers all that the compiler makes."""

import msgspec
import pytest

from reqmgr.compiler.diff import task_facts
from reqmgr.formats.spec_json import publish, spec_json
from reqmgr.model.published import PublishedSpec
from support.examples import GPU, HARVESTED, dqm_harvest, rereco, step_chain, store_results, task_chain
from support.in_process import advanced, created, resubmitted


@pytest.mark.parametrize(
    "body",
    [
        rereco(SplittingAlgo="LumiBased", LumiList={"1": [[1, 5]]}, DbsUrl="http://127.0.0.1:1/dbs"),
        task_chain(**HARVESTED, RequiresGPU="required", GPUParams=GPU),
        step_chain(),
        dqm_harvest(),
        store_results(),
    ],
)
def test_decoding_a_spec_loses_nothing(service, body):
    parent = advanced(service, created(service, body), "assigned")
    child = resubmitted(service, parent, parent.after.spec.top.name, {})
    for spec in (parent.after.spec, child.after.spec):
        assert msgspec.convert(spec_json(spec), PublishedSpec) == publish(spec)


def test_declared_fields_are_compared_under_their_parameters_names(service):
    facts = task_facts(created(service, rereco(Memory=4321, EventStreams=2, RunWhitelist=[7])).after.spec.top)
    assert facts.items() >= {"Memory": 4321, "MemoryLimit": 4321, "EventStreams": 2, "RunWhitelist": (7,)}.items()
