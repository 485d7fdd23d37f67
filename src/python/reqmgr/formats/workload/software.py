"""This module makes the members of a step that runs the experiment's software."""

import pickle
from typing import Any

from reqmgr.formats.document import CONFIG_DATABASE
from reqmgr.formats.workload.section import EMPTY, Section, share, shared, without_none
from reqmgr.model.published import Output, Step
from reqmgr.model.setting import value_of
from reqmgr.model.spec import WORKERS, Spec, Task, TaskType

_COMMAND = share(
    Section(
        executable="cmsRun",
        arguments="",
        configuration="PSet.py",
        configurationPickle="PSet.pkl",
        configurationHash=None,
        psetTweak=None,
    )
)
_NO_GPU = share(Section(gpuRequired="forbidden", gpuRequirements=None))
_DEBUG = share(Section(keepLogs=False, verbosity=0))
_RUNTIME = share(Section(preScripts=[], scramPreScripts=[], postScripts=[], postScramScripts=[]))


def software_members(spec: Spec, task: Task, step: Step) -> dict[str, Any]:
    """Return the members in which a CMSSW step differs from other steps."""
    members: dict[str, Any] = {
        "application": _application(spec, task, step),
        "output": _output(spec, task, step),
        "debug": _DEBUG,
        "monitoring": EMPTY,
        "runtime": _RUNTIME,
        "user": _user("/" if task.type is TaskType.HARVESTING else None),
    }
    if step.input_step:
        members["input"] = Section(
            links=EMPTY, chainedProcessing=True, inputStepName=step.input_step, inputOutputModule=step.input_module
        )
    elif not spec.type.only_merges:
        members["errorDestinationStep"] = "logArch1"
    if pileup := without_none(mc=step.mc_pileup, data=step.data_pileup):
        members["pileup"] = Section({kind: Section(dataset=[dataset]) for kind, dataset in pileup.items()})
        members["dbsUrl"] = spec.value("DbsUrl")
    return members


@shared
def setup_section(release: str, architectures: tuple[str, ...]) -> Section:
    """Return the section that tells a job how to set up its release."""
    return Section(
        cmsswVersion=release,
        scramArch=list(architectures),
        scramCommand="scramv1",
        scramProject="CMSSW",
        softwareEnvironment="",
        buildArch=None,
    )


@shared
def _user(lfn_base: str | None) -> Section:
    return Section(inputSandboxes=[], lfnBase=lfn_base, outputFiles=[], script=None, userFiles=[])


@shared
def _multicore(cores: int, event_streams: int) -> Section:
    return Section(numberOfCores=cores, eventStreams=event_streams)


def _gpu(step: Step) -> Section:
    section = Section(gpuRequired=step.gpu, gpuRequirements=step.gpu_requirements)
    return _NO_GPU if section == _NO_GPU else section


def _application(spec: Spec, task: Task, step: Step) -> Section:
    if task.type is TaskType.MERGE:
        configuration = _merge_configuration(spec, task, step)
    else:
        configuration = _cached_configuration(spec, task, step)
    application = Section(
        command=_COMMAND,
        configuration=configuration,
        controls=EMPTY,
        gpu=_gpu(step),
        multicore=_multicore(step.cores, step.event_streams),
        setup=setup_section(step.release, step.architectures),
    )
    if (catalog := spec.value("OverrideCatalog")) is not None:
        application["overrideCatalog"] = catalog
    return application


def _cached_configuration(spec: Spec, task: Task, step: Step) -> Section:
    """Return the configuration of a step that fetches it from the configuration cache."""
    arguments = {"globalTag": step.global_tag}
    if task.type is TaskType.HARVESTING:
        arguments["datasetName"] = _harvested_dataset(spec, task)
    cache = spec.value("ConfigCacheUrl")
    address = f"{cache}/{CONFIG_DATABASE}/{step.config_id}"
    configuration = Section(
        configCacheUrl=cache,
        cacheName=CONFIG_DATABASE,
        configId=step.config_id,
        configUrl=address,
        retrieveConfigUrl=f"{address}/configFile",
        arguments=Section(arguments),
        pickledarguments=pickle.dumps(arguments, protocol=0),
    )
    if not step.input_step and "events_per_lumi" in task.splitting:
        configuration["eventsPerLumi"] = task.splitting["events_per_lumi"]
    return configuration


def _harvested_dataset(spec: Spec, task: Task) -> str:
    if task.dataset:
        return task.dataset.name
    # A resubmission may have cut off the merge that the harvest reads, but the harvest is named after that merge.
    datasets = {}
    for output in spec.links[task.link].outputs:
        for when in ("Periodic", "EndOfRun"):
            datasets[f"{task.link}Merge{output.module}{when}DQMHarvestMerged"] = output.dataset
    return datasets[task.name]


def _merge_configuration(spec: Spec, task: Task, step: Step) -> Section:
    merged = step.outputs[0]
    # A merge that restores its parents' order cannot leave a file out.
    skips_bad_files = spec.value("RobustMerge") and task.algorithm != "WMBSMergeBySize"
    return _merge_section(merged.tier, merged.primary.startswith("L1Scouting"), step.global_tag, skips_bad_files)


@shared
def _merge_section(tier: str, is_l1_scouting: bool, global_tag: str | None, skips_bad_files: bool) -> Section:
    arguments = {}
    if tier == "DQMIO":
        arguments = {"newDQMIO": True}
    elif tier in ("NANOAOD", "NANOAODSIM"):
        arguments = {"mergeNANO": True, "isL1Scouting": is_l1_scouting}
    configuration = Section(
        scenario="do_not_use",
        function="merge",
        arguments=Section(arguments, globalTag=global_tag),
        pickledarguments=pickle.dumps(arguments, protocol=0),
    )
    if skips_bad_files:
        configuration["skipBadFiles"] = True
    return configuration


def _output(spec: Spec, task: Task, step: Step) -> Section:
    section = Section(
        jobReport="FrameworkJobReport.xml",
        stdout=f"{step.name}-stdout.log",
        stderr=f"{step.name}-stderr.log",
        keep=step.keeps_output,
        analysisFiles=EMPTY,
        modules=Section({output.module: _output_module(spec, task, step, output) for output in step.outputs}),
    )
    if task.type in WORKERS:
        values = spec.links[step.link].settings
        section["prepId"] = value_of(values, "PrepID")
        if spec.type.steps_in_one_job and spec.assigned:
            section["acqEra"] = values["AcquisitionEra"].value
            section["procStr"] = values["ProcessingString"].value
    return section


def _output_module(spec: Spec, task: Task, step: Step, output: Output) -> Section:
    return Section(
        primaryDataset=output.primary,
        processedDataset=output.processed,
        dataTier=output.tier,
        filterName=_filter_name(spec, task, step, output),
        rawSkim=None,
        lfnBase=output.lfn_base,
        mergedLFNBase=output.merged_lfn_base,
        transient=task.type is not TaskType.MERGE,
    )


def _filter_name(spec: Spec, task: Task, step: Step, output: Output) -> str | None:
    if spec.type.only_merges:
        return None
    name = task.input_module if task.type is TaskType.MERGE else output.module
    return next(module.filter_name for module in spec.links[step.link].modules if module.name == name)
