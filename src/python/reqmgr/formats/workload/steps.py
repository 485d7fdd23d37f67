"""A task's steps: its runs of the experiment's software, and the staging, uploading and archiving around them."""

import pickle
from typing import Any

from reqmgr.formats.document import CONFIG_DATABASE
from reqmgr.formats.workload.physics import PhysicsTypes, step_physics
from reqmgr.formats.workload.section import Section, StepSection, attach, empty, given
from reqmgr.model.published import Output, Step
from reqmgr.model.spec import WORKERS, Spec, Task, TaskType

_RETRIES = {"retryCount": 3, "retryDelay": 300}


def steps_section(spec: Spec, task: Task, physics: PhysicsTypes) -> Section:
    first: Section
    if task.type is TaskType.CLEANUP:
        name = f"cleanupUnmerged{task.input_module}"
        first = _step(name, "DeleteFiles", logcount=0, logs=Section(), **_RETRIES)
        attach(name, first)
    elif task.type is TaskType.LOG_COLLECT:
        name, first = task.steps[0].name, _log_collection(spec, task.steps[0])
        attach(name, first)
    else:
        name, first = task.steps[0].name, _software_steps(spec, task, physics)
    return Section(topStepName=name, **{name: first})


def _software_steps(spec: Spec, task: Task, physics: PhysicsTypes) -> Section:
    made: dict[str, Section] = {}
    for step in task.steps:
        made[step.name] = _software(spec, task, step)
        if task.type in WORKERS:
            made[step.name]["stepPhysicsType"] = step_physics(step, physics)
    first_name, first = next(iter(made.items()))
    attach(first_name, first)
    # Agents run a tree depth first, so later steps go before staging out, each under the one that it reads.
    for step in task.steps[1:]:
        attach(step.name, made[step.name], step.input_step, made[step.input_step or first_name])
    if task.type is TaskType.HARVESTING:
        upload = Section(URL=spec.value("DQMUploadUrl"), proxy=spec.value("DQMUploadProxy"))
        attach("upload1", _step("upload1", "DQMUpload", upload=upload), first_name, first)
    else:
        attach("stageOut1", _stage_out(spec, task), first_name, first)
    attach("logArch1", _log_archive(spec, task), first_name, first)
    return first


def _step(name: str, kind: str, **members: Any) -> StepSection:
    step = StepSection(
        objectType="WMStep",
        stepType=kind,
        application=Section(empty("configuration", "controls")),
        build=Section(directories=Section(empty(name))),
        environment=Section(empty("paths", "variables")),
        input=Section(empty("links")),
        **empty("emulator", "output", "override", "sandbox"),
    )
    step.update(members)
    return step


def _software(spec: Spec, task: Task, step: Step) -> StepSection:
    section = _step(
        step.name,
        "CMSSW",
        application=_application(spec, task, step),
        output=_output(spec, task, step),
        debug=Section(keepLogs=False, verbosity=0),
        monitoring=Section(),
        runtime=Section(preScripts=[], scramPreScripts=[], postScripts=[], postScramScripts=[]),
        user=Section(
            inputSandboxes=[],
            lfnBase="/" if task.type is TaskType.HARVESTING else None,
            outputFiles=[],
            script=None,
            userFiles=[],
        ),
    )
    if step.input_step:
        section["input"].update(
            chainedProcessing=True, inputStepName=step.input_step, inputOutputModule=step.input_module
        )
    elif not spec.type.only_merges:
        section["errorDestinationStep"] = "logArch1"
    if pileup := given(mc=step.mc_pileup, data=step.data_pileup):
        section["pileup"] = Section({kind: Section(dataset=[dataset]) for kind, dataset in pileup.items()})
        section["dbsUrl"] = spec.value("DbsUrl")
    return section


def _application(spec: Spec, task: Task, step: Step) -> Section:
    return Section(
        command=Section(
            executable="cmsRun",
            arguments="",
            configuration="PSet.py",
            configurationPickle="PSet.pkl",
            configurationHash=None,
            psetTweak=None,
        ),
        configuration=_merging(spec, task, step) if task.type is TaskType.MERGE else _configuration(spec, task, step),
        controls=Section(),
        gpu=Section(gpuRequired=step.gpu, gpuRequirements=step.gpu_requirements),
        multicore=Section(numberOfCores=step.cores, eventStreams=step.event_streams),
        setup=_setup(step),
        **given(overrideCatalog=spec.value("OverrideCatalog")),
    )


def _setup(step: Step) -> Section:
    return Section(
        cmsswVersion=step.release,
        scramArch=list(step.architectures),
        scramCommand="scramv1",
        scramProject="CMSSW",
        softwareEnvironment="",
        buildArch=None,
    )


def _configuration(spec: Spec, task: Task, step: Step) -> Section:
    arguments = {"globalTag": step.global_tag}
    if task.type is TaskType.HARVESTING:
        arguments["datasetName"] = _harvested_dataset(spec, task)
    cache = spec.value("ConfigCacheUrl")
    address = f"{cache}/{CONFIG_DATABASE}/{step.config_id}"
    return Section(
        configCacheUrl=cache,
        cacheName=CONFIG_DATABASE,
        configId=step.config_id,
        configUrl=address,
        retrieveConfigUrl=f"{address}/configFile",
        arguments=Section(arguments),
        pickledarguments=pickle.dumps(arguments, protocol=0),
        **given(eventsPerLumi=None if step.input_step else task.splitting.get("events_per_lumi")),
    )


def _harvested_dataset(spec: Spec, task: Task) -> str:
    if task.dataset:
        return task.dataset.name
    # Its merge may have been cut off, but a harvest's name starts with that merge's.
    merges = (f"{task.link}Merge{{}}{when}DQMHarvestMerged" for when in ("Periodic", "EndOfRun"))
    names = {merge.format(output.module): output for merge in merges for output in spec.links[task.link].outputs}
    return names[task.name].dataset


def _merging(spec: Spec, task: Task, step: Step) -> Section:
    merged = step.outputs[0]
    arguments: dict[str, bool] = {}
    if merged.tier == "DQMIO":
        arguments = {"newDQMIO": True}
    elif merged.tier in ("NANOAOD", "NANOAODSIM"):
        arguments = {"mergeNANO": True, "isL1Scouting": merged.primary.startswith("L1Scouting")}
    # A merge that restores its parents' order cannot leave a file out.
    skips = spec.value("RobustMerge") and task.algorithm != "WMBSMergeBySize"
    return Section(
        scenario="do_not_use",
        function="merge",
        arguments=Section(arguments, globalTag=step.global_tag),
        pickledarguments=pickle.dumps(arguments, protocol=0),
        **given(skipBadFiles=skips or None),
    )


def _output(spec: Spec, task: Task, step: Step) -> Section:
    output = Section(
        jobReport="FrameworkJobReport.xml",
        stdout=f"{step.name}-stdout.log",
        stderr=f"{step.name}-stderr.log",
        keep=step.keeps_output,
        analysisFiles=Section(),
        modules=Section({each.module: _module(spec, task, step, each) for each in step.outputs}),
    )
    if task.type not in WORKERS:
        return output
    link = {name: setting.value for name, setting in spec.links[step.link].settings.items()}
    output["prepId"] = link.get("PrepID")
    if spec.type.steps_in_one_job and spec.assigned:
        output.update(acqEra=link["AcquisitionEra"], procStr=link["ProcessingString"])
    return output


def _filter_name(spec: Spec, task: Task, step: Step, output: Output) -> str | None:
    if spec.type.only_merges:
        return None
    name = task.input_module if task.type is TaskType.MERGE else output.module
    return next(module.filter_name for module in spec.links[step.link].modules if module.name == name)


def _module(spec: Spec, task: Task, step: Step, output: Output) -> Section:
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


def _stage_out(spec: Spec, task: Task) -> StepSection:
    step = _step("stageOut1", "StageOut", filecount=0, files=Section(), **_RETRIES, **_stage_out_code(spec, task))
    if task.type in WORKERS:
        step.update(userDN=None, asyncDest=None, owner_vogroup="DEFAULT", owner_vorole="DEFAULT")
        step["output"].update(_straight_to_merge(spec, task))
    elif not spec.type.only_merges:
        step["output"].update(minMergeSize=0, maxMergeEvents=0)
    return step


def _straight_to_merge(spec: Spec, task: Task) -> dict[str, int]:
    """A file past these limits skips its merge task, which must not happen to one that only feeds a later task."""
    if not spec.type.steps_in_one_job and not all(output.is_merged for output in task.outputs):
        return {}
    merges = [spec.tasks[name].splitting for name in task.children if spec.tasks[name].type is TaskType.MERGE]
    return {
        "minMergeSize": max((each["min_merge_size"] for each in merges), default=spec.value("MinMergeSize")),
        "maxMergeEvents": max((each["max_merge_events"] for each in merges), default=spec.value("MaxMergeEvents")),
    }


def _stage_out_code(spec: Spec, task: Task) -> dict[str, bool]:
    """ReqMgr2 leaves the choice out of harvests and StoreResults, where absent means the older code."""
    wanted = spec.value("EnableNewStageout")
    usually_absent = task.type is TaskType.HARVESTING or spec.type.only_merges
    return {} if usually_absent and not wanted else {"newStageout": wanted}


def _log_archive(spec: Spec, task: Task) -> StepSection:
    return _step(
        "logArch1",
        "LogArchive",
        logcount=0,
        logs=Section(),
        output=Section(modules=Section(empty("logArchive"))),
        override=overrides_section(spec),
        **_RETRIES,
        **_stage_out_code(spec, task),
    )


def overrides_section(spec: Spec) -> Section:
    applies = spec.assigned or spec.settings["Override"].was_set
    return Section(spec.value("Override") if applies else {})


def _log_collection(spec: Spec, step: Step) -> StepSection:
    section = _step(
        step.name, "LogCollect", logcount=0, logs=Section(), newStageout=spec.value("EnableNewStageout"), **_RETRIES
    )
    section["application"]["setup"] = _setup(step)
    return section
