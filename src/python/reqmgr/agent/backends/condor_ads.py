"""This module puts a job's needs into ClassAd expressions. Queued jobs are edited with the ones that new jobs get."""

import re
import string
from collections.abc import Iterable

import classad2

from reqmgr.agent.errors import Unrunnable
from reqmgr.agent.jobs.description import Description
from reqmgr.model.job import capabilities_in_common, processors_in_common
from reqmgr.model.published import GpuRequirements, Step

# Unless a job's requirements name TARGET.Arch themselves, HTCondor confines it to the submitting machine's processor.
REQUIREMENTS = "stringListIMember(TARGET.Arch, MY.REQUIRED_ARCH) && MY.ReqmgrRequirements"

_UNDEFINED = "undefined"
_HTCONDOR_PROCESSORS = {"amd64": "X86_64"}
_HIGHEST_PRIORITY = 2**31 - 1
_STRING_LITERAL = re.compile(r'"(?:[^"\\]|\\.)*"')
_PLAIN_BACKSLASH = re.compile(r'\\(?!")')
_GPU_ATTRIBUTES = (
    "GPUMemoryMB",
    "CUDACapability",
    "CUDARuntime",
    "DESIRED_GPUMemoryMB",
    "DESIRED_GPUMinimumCapability",
    "DESIRED_GPUMaximumCapability",
    "DESIRED_GPURuntime",
    "RequireGPUs",
)


def job_ad(description: Description) -> dict[str, str]:
    """Return the expression for each attribute of a job's ad."""
    needs = description.needs
    return {
        "ReqmgrRequest": text(description.request),
        "ReqmgrTask": text(description.task),
        "ReqmgrJob": text(description.job),
        "RequestMemory": _whole(needs.memory_mb),
        "RequestCpus": _whole(needs.cores),
        "RequestDisk": _whole(needs.disk_kb),
        "RequestGPUs": _whole(needs.gpus),
        "RequiresGPU": _whole(needs.gpus),
        "MaxWallTimeMins": _whole(needs.wall_time_minutes),
        "AllowedExecuteDuration": _whole(needs.soft_timeout_s),
        "JobMaxVacateTime": _whole(needs.hard_timeout_s - needs.soft_timeout_s),
        "JobPrio": _whole(min(needs.priority, _HIGHEST_PRIORITY)),
        "DESIRED_Sites": _text_list(needs.sites or ()),
        "UNDESIRED_Sites": _text_list(needs.banned_sites),
        "REQUIRED_OS": _required_systems(description.steps),
        "REQUIRED_ARCH": _required_processors(description.steps),
        "ReqmgrRequirements": _requirements(description),
        **_gpu_attributes(description.steps),
    }


def text(value: str) -> str:
    """Return an expression whose value is exactly this line of text.

    The schedd reads the old ClassAd syntax, in which a backslash escapes nothing but a double quote.
    """
    literal = '"' + value.replace('"', '\\"') + '"'
    if "$" not in literal:
        return literal
    # The text is broken after every dollar sign, so that HTCondor finds no $(X) or $$(X) to expand in it.
    pieces = literal.replace("$", '$","')
    return f"strcat({pieces})"


def _whole(number: int) -> str:
    """Return the expression of a whole number. Unlike `str`, this lets mypy see that it is given one."""
    return str(number)


def _text_list(items: Iterable[str]) -> str:
    joined = ",".join(items)
    return text(joined) if joined else _UNDEFINED


def _requirements(description: Description) -> str:
    if description.is_held:
        return "false"
    clauses = []
    if description.needs.gpus:
        clauses.append("TARGET.GPUs >= MY.RequestGPUs")
        clauses.append("MY.RequireGPUs =?= undefined || countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) > 0")
    for site in description.held_sites:
        clauses.append(f"TARGET.GLIDEIN_CMSSite =!= {text(site)}")
    for node in description.resting_nodes:
        clauses.append(f"TARGET.Machine =!= {text(node)}")
    if description.needs.extra_requirements:
        clauses.append(_parse_requirements(description.needs.extra_requirements))
    return " && ".join(f"({clause})" for clause in clauses) or "true"


def _parse_requirements(requirements: str) -> str:
    """Parse a user's requirements alone, so that they are one expression and can only narrow the match."""
    try:
        # As in a submit file, they are in the old syntax. The bindings parse and print the new one.
        in_new_syntax = str(classad2.ExprTree(_PLAIN_BACKSLASH.sub(r"\\\\", requirements)))
    except classad2.ClassAdException:
        raise Unrunnable(f"JobExtraMatchRequirements is not a ClassAd expression: {requirements[:200]}") from None
    return _STRING_LITERAL.sub(lambda literal: text(classad2.ExprTree(literal[0]).eval()), in_new_syntax)


def _required_processors(steps: tuple[Step, ...]) -> str:
    return _text_list(sorted(_HTCONDOR_PROCESSORS.get(name, name) for name in processors_in_common(steps)))


def _required_systems(steps: tuple[Step, ...]) -> str:
    """Return the systems that suit every step. If there is none, the command must give each step its own container."""
    in_common = set.intersection(*({_system_of(name) for name in step.architectures} for step in steps))
    return _text_list(sorted(in_common) or ["any"])


def _system_of(architecture: str) -> str:
    """Return CMS's pool's name for a system, such as rhel9 for el9_amd64_gcc12."""
    version = architecture.split("_")[0].lstrip(string.ascii_lowercase)
    return f"rhel{version}"


def _gpu_attributes(steps: tuple[Step, ...]) -> dict[str, str]:
    """Ask for a GPU that is good enough for every step that requires one, or else for every step that can use one."""
    wanted = _gpu_requirements(step for step in steps if step.gpu == "required") or _gpu_requirements(steps)
    if not wanted:
        return dict.fromkeys(_GPU_ATTRIBUTES, _UNDEFINED)
    memory_mb = max(each["GPUMemoryMB"] for each in wanted)
    runtime = max((each["CUDARuntime"] for each in wanted), key=_version_number)
    capabilities = {capability for each in wanted for capability in each["CUDACapabilities"]}
    lowest, highest = capabilities_in_common(wanted)
    is_required = any(step.gpu == "required" for step in steps)
    if lowest > highest and is_required:
        raise Unrunnable("the CUDACapabilities of the steps have no GPU in common")
    # This is the constraint that HTCondor itself builds from gpus_minimum_memory and its kin, which cannot be edited.
    constraint = (
        f"GlobalMemoryMb >= {memory_mb} && Capability >= {lowest} && Capability <= {highest}"
        f" && MaxSupportedVersion >= {_version_number(runtime)}"
    )
    return {
        "GPUMemoryMB": _whole(memory_mb),
        "CUDACapability": _text_list(sorted(capabilities, key=_version_number)),
        "CUDARuntime": text(runtime),
        "DESIRED_GPUMemoryMB": _whole(memory_mb),
        "DESIRED_GPUMinimumCapability": str(lowest),
        "DESIRED_GPUMaximumCapability": str(highest),
        "DESIRED_GPURuntime": _major_and_minor(runtime),
        "RequireGPUs": constraint if is_required else _UNDEFINED,
    }


def _gpu_requirements(steps: Iterable[Step]) -> list[GpuRequirements]:
    return [step.gpu_requirements for step in steps if step.gpu_requirements]


def _major_and_minor(version: str) -> str:
    return ".".join(version.split(".")[:2])


def _version_number(version: str) -> int:
    """Return a version in CUDA's own numbering, where 11.2 is 11020."""
    major, minor = _major_and_minor(version).split(".")
    return 1000 * int(major) + 10 * int(minor)
