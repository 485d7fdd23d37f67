"""From a spec to a job's description, and from there to its ad."""

import pytest
from msgspec.structs import replace

from reqmgr.agent.errors import Unrunnable
from reqmgr.agent.inputs.files import InputFile
from reqmgr.agent.jobs import describing
from reqmgr.agent.jobs.task_run import Job, TaskRun
from reqmgr.agent.settings import load_settings
from reqmgr.model.attempt import Work
from reqmgr.model.lumis import LumiSet
from support.agents import spec_of
from support.examples import GPU, rereco, step_chain
from support.server import missing

BOTH = ("T2_XX_Alpha", "T2_XX_Beta")


def described(spec, events=1, locations=()):
    task_run = TaskRun(spec.tasks[0])
    task_run.files["a"] = InputFile("a", events, LumiSet.of({"1": [[1, 1]]}))
    return describing.describe(
        spec, task_run, Job("1", Work(("a",), events=events, locations=locations)), describing.Restrictions()
    )


@pytest.fixture
def ad_of(service):
    try:
        from reqmgr.agent.backends.condor_ads import job_ad
    except ImportError:
        missing("HTCondor's Python bindings")
    return lambda body: job_ad(described(spec_of(service, body)))


@pytest.mark.parametrize(
    ("assignment", "locations", "own_site", "sites", "obstacle"),
    [
        ({}, (), None, BOTH, None),
        ({}, ("T2_XX_Beta_Disk", "T2_XX_Gamma"), "T2_XX_Beta", ("T2_XX_Beta",), None),
        ({"TrustSitelists": True}, ("T2_XX_Gamma",), None, BOTH, None),
        ({}, ("T2_XX_Gamma",), None, (), "only at T2_XX_Gamma, which the site lists rule out"),
        ({}, ("T2_XX_Beta",), "T2_XX_Alpha", ("T2_XX_Beta",), "this agent runs jobs at T2_XX_Alpha"),
        ({}, (), "T2_XX_Gamma", BOTH, "the site lists rule out T2_XX_Gamma"),
    ],
)
def test_a_job_gets_its_sites_or_is_not_started(service, tmp_path, assignment, locations, own_site, sites, obstacle):
    spec = spec_of(service, rereco(), **assignment)
    settings = load_settings(None, {"team": "t", "site": own_site}, tmp_path, example=True)
    description = described(spec, locations=locations)
    found = describing.why_task_cannot_run(spec, spec.tasks[0], settings)
    found = found or describing.why_input_is_out_of_reach(description, settings)
    assert description.needs.sites == sites
    assert obstacle in found if obstacle else found is None


def test_a_lumi_that_would_pass_the_time_limit_is_not_started(service):
    spec = spec_of(service, rereco(), TimePerEvent=3600)
    assert [bool(describing.why_lumi_is_too_long(described(spec, events))) for events in (48, 49)] == [False, True]


@pytest.mark.parametrize(
    ("of_second_step", "system"), [(["el9_aarch64_gcc12"], '"rhel9"'), (["slc7_aarch64_gcc10"], '"any"')]
)
def test_a_job_asks_for_the_platform_that_its_steps_have_in_common(ad_of, of_second_step, system):
    chain = step_chain(ScramArch=["el8_amd64_gcc12", "el9_aarch64_gcc12"], Step2={"ScramArch": of_second_step})
    ad = ad_of(chain)
    assert (ad["REQUIRED_ARCH"], ad["REQUIRED_OS"]) == ('"aarch64"', system)


def test_steps_with_no_processor_in_common_cannot_run(service, tmp_path):
    # Such a request is refused when it is created, but can be imported.
    spec = spec_of(service, step_chain())
    first, second, _ = spec.tasks[0].steps
    task = replace(spec.tasks[0], steps=(first, replace(second, architectures=("el9_aarch64_gcc12",))))
    settings = load_settings(None, {"team": "t"}, tmp_path, example=True)
    assert "no processor in common" in describing.why_task_cannot_run(spec, task, settings)


def test_a_job_asks_for_a_gpu_that_suits_every_step(ad_of):
    def needing(**values):
        return {"RequiresGPU": "required", "GPUParams": GPU | values}

    first = needing(CUDACapabilities=["6.0", "10.0"], CUDARuntime="9.2")
    ad = ad_of(step_chain(Step1=first, Step2=needing(CUDACapabilities=["7.5", "12.0"], GPUMemoryMB=16000)))
    assert ad["RequireGPUs"] == (
        "GlobalMemoryMb >= 16000 && Capability >= 7.5 && Capability <= 10.0 && MaxSupportedVersion >= 12000"
    )
    with pytest.raises(Unrunnable, match="no GPU in common"):
        ad_of(step_chain(Step1=first, Step2=needing(CUDACapabilities=["12.0"])))
