"""A job's needs in HTCondor's words. Queued jobs are edited with the same expressions that new ones are given."""

from typing import Any

import classad2

from reqmgr.agent.description import Description
from reqmgr.agent.errors import Unrunnable

UNDEFINED = "undefined"
_PROCESSORS = {"amd64": "X86_64"}
_HIGHEST_PRIORITY = 2**31 - 1


def job_ad(description: Description) -> dict[str, str]:
    """ClassAd expressions, by attribute."""
    needs = description["needs"]
    return {
        "ReqmgrRequest": _text(description["request"]),
        "ReqmgrTask": _text(description["task"]),
        "ReqmgrJob": _text(description["job"]),
        "RequestMemory": str(needs["memory_mb"]),
        "RequestCpus": str(needs["cores"]),
        "RequestDisk": str(needs["disk_kb"]),
        "RequestGPUs": str(needs["gpus"]),
        "RequiresGPU": str(needs["gpus"]),
        "MaxWallTimeMins": str(needs["wall_time_minutes"]),
        "AllowedExecuteDuration": str(needs["soft_timeout_s"]),
        "JobMaxVacateTime": str(needs["hard_timeout_s"] - needs["soft_timeout_s"]),
        "JobPrio": str(min(needs["priority"], _HIGHEST_PRIORITY)),
        "DESIRED_Sites": _listed(needs["sites"] or []),
        "UNDESIRED_Sites": _listed(needs["banned_sites"]),
        "ReqmgrRequirements": _requirements(description),
        **_platform([name.split("_") for step in description["steps"] for name in step["architectures"]]),
        **_gpu([step["gpu_requirements"] for step in description["steps"] if step["gpu_requirements"]]),
    }


def _requirements(description: Description) -> str:
    clauses = ["MY.RequestGPUs == 0 || TARGET.GPUs >= MY.RequestGPUs"]
    clauses += [f"TARGET.Machine =!= {_text(node)}" for node in description["resting_nodes"]]
    if extra := description["needs"]["extra_requirements"]:
        try:
            # Parsed by itself, so that it is one expression and can only narrow the match.
            clauses.append(str(classad2.ExprTree(extra)))
        except classad2.ClassAdException:
            raise Unrunnable(f"JobExtraMatchRequirements is not a ClassAd expression: {extra[:200]}") from None
    return " && ".join(f"({clause})" for clause in clauses)


def _platform(architectures: list[list[str]]) -> dict[str, str]:
    systems = {f"rhel{system.lstrip('abcdefghijklmnopqrstuvwxyz')}" for system, _, _ in architectures}
    processors = {_PROCESSORS.get(processor, processor) for _, processor, _ in architectures}
    return {"REQUIRED_OS": _listed(sorted(systems)), "REQUIRED_ARCH": _listed(sorted(processors))}


def _gpu(wanted: list[dict[str, Any]]) -> dict[str, str]:
    """Enough for every step."""
    if not wanted:
        return dict.fromkeys(("GPUMemoryMB", "CUDACapability", "CUDARuntime"), UNDEFINED)
    capabilities = {capability for each in wanted for capability in each["CUDACapabilities"]}
    return {
        "GPUMemoryMB": str(max(each["GPUMemoryMB"] for each in wanted)),
        "CUDACapability": _listed(sorted(capabilities, key=_version)),
        "CUDARuntime": _text(max((each["CUDARuntime"] for each in wanted), key=_version)),
    }


def _version(text: str) -> list[int]:
    return [int(part) for part in text.split(".")]


def _listed(items: list[str]) -> str:
    return _text(",".join(items)) if items else UNDEFINED


def _text(value: str) -> str:
    return str(classad2.quote(value))
