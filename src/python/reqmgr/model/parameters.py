"""This module declares every parameter, once. Schemas, forms, OpenAPI and the reference page are made from this."""

from collections.abc import Callable
from functools import partial
from typing import Any

from reqmgr.model import names
from reqmgr.model.parameter import NO_DEFAULT, Kind, Parameter, Reach, Stage
from reqmgr.model.request_types import DQM_HARVEST, ORIGINAL_TYPES, RERECO, STEP_CHAIN, STORE_RESULTS, TASK_CHAIN, TYPES

MAX_LINKS = 50

# These say when a parameter may be set.
_FIXED = frozenset({Stage.CREATION})
_NEW_REQUEST = _FIXED | {Stage.RESUBMISSION}
_UNTIL_ASSIGNED = _NEW_REQUEST | {Stage.ASSIGNMENT}
_UNTIL_CUT = _UNTIL_ASSIGNED | {Stage.WAITING}
_UNTIL_COMPLETE = _UNTIL_CUT | {Stage.LIVE}
_ASSIGNED = _UNTIL_CUT - _FIXED
_RESUBMITTED = _NEW_REQUEST - _FIXED

# These say which request types and which kinds of link take it.
_ALL = ORIGINAL_TYPES
_RERECO = (RERECO.name,)
_TASK_CHAIN = (TASK_CHAIN.name,)
_STEP_CHAIN = (STEP_CHAIN.name,)
_DQM_HARVEST = (DQM_HARVEST.name,)
_STORE_RESULTS = (STORE_RESULTS.name,)
_CHAINS = _TASK_CHAIN + _STEP_CHAIN
_SPLIT_AT_TOP = _RERECO + _DQM_HARVEST
_READ_A_DATASET = _SPLIT_AT_TOP + _STORE_RESULTS
_CHAIN_LINKS = ("Task", "Step")
_ALL_LINKS = (*_CHAIN_LINKS, "Skim")

PARAMETERS: dict[str, Parameter] = {}


def _declare(name: str, kind: Kind, help: str, **details: Any) -> None:
    PARAMETERS[name] = Parameter(name, kind, help, **details)


def _group(group: str, stages: frozenset[Stage], **shared: Any) -> Callable[..., None]:
    """Return a function that declares parameters under one heading, with the details that they share."""
    return partial(_declare, group=group, stages=stages, **shared)


# fmt: off
add = _group("Resources", _UNTIL_COMPLETE, is_resource=True, by_task=True, reach=Reach.WORKERS)
add("Memory", Kind.MEMORY, 'Memory for one job, whatever its cores. "+1000" adds to each task\'s value in force.',
    unit="MB", default=2300, maximum=10_000_000, in_links=_ALL_LINKS)
add("RetryMemory", Kind.SIZES, "A job that is killed for memory runs again at the next of these rising sizes. "
    "WMCore's agents ignore it.", unit="MB", minimum=10, maximum=10_000_000, in_links=("Task", "Skim"))
add("TimePerEvent", Kind.NUMBER, "Wall time for one event, not divided by cores. Derived job sizes follow it.",
    unit="s", default=12, minimum=1e-6, maximum=10_000_000, in_links=("Task", "Skim"))
add("SizePerEvent", Kind.NUMBER, "Output for one event. The disk that a job asks for follows it.",
    unit="kB", default=512, minimum=1e-6, maximum=1_000_000_000, in_links=("Task", "Skim"))
add("SplitFactor", Kind.NUMBER, "Divides the job size in force by this, rounding down.",
    maximum=1_000_000_000, instruction=True)
add = _group("Resources", _UNTIL_COMPLETE, is_resource=True, by_task=True, reach=Reach.LINKS, in_links=_CHAIN_LINKS)
add("Multicore", Kind.WHOLE, "Cores for one job. It changes neither Memory nor EventStreams.", default=1, maximum=4096)
add("EventStreams", Kind.WHOLE, "Events in flight at once; 0 is one for each core.", default=0, minimum=0, maximum=4096)
add("RequiresGPU", Kind.TEXT, "Whether jobs use a GPU.",
    default="forbidden", choices=("forbidden", "optional", "required"))
add("GPUParams", Kind.GPU, "The GPU that is needed: GPUMemoryMB, CUDARuntime and CUDACapabilities.", default="null")
add("JobExtraMatchRequirements", Kind.TEXT, "An expression that the batch system adds when matching jobs.",
    default="", form=names.LONG_LINE, stages=_UNTIL_CUT, by_task=False, in_links=("Task",))
add = _group("Resources", _UNTIL_COMPLETE)
add("ScaleWithCores", Kind.FLAG, "Where this call changes a task's cores, scale its Memory and TimePerEvent to suit.",
    instruction=True, is_resource=True)
add("RequestPriority", Kind.WHOLE, "Higher goes first.",
    default=8000, minimum=0, maximum=999_999, rounds_down=True, group="Placement")

add = _group("Request", _NEW_REQUEST)
add("RequestString", Kind.TEXT, "The part of the request's name that you choose.",
    form=names.REQUEST_STRING, required_in=_ALL)
add("SubRequestType", Kind.TEXT, "What the request is for. An Extension may write to another request's datasets.",
    default="", choices=("MC", "ReDigi", "Extension", "Pilot", "RelVal", "HIRelVal", "ReReco"), reach=Reach.RECORD)
add("Comments", Kind.NOTE, "Anything that people should know.", default="", reach=Reach.RECORD, stages=frozenset(Stage))
add("Group", Kind.TEXT, "The group that owns the request.", default="DATAOPS", form=names.LINE)
add("VoGroup", Kind.TEXT, "The owner's grid group.", default="unknown", form=names.LINE)
add("VoRole", Kind.TEXT, "The owner's grid role.", default="unknown", form=names.LINE)
add("DashboardHost", Kind.TEXT, "A monitoring host.", default="cms-jobmon.cern.ch", form=names.LINE, reach=Reach.RECORD)
add("DashboardPort", Kind.WHOLE, "Its port.", default=8884, maximum=65535, reach=Reach.RECORD)
add("ParentageResolved", Kind.FLAG, "Whether the catalogue has the outputs' parentage yet.",
    default=False, types=_STEP_CHAIN, reach=Reach.RECORD, stages=frozenset(Stage))
add = _group("Request", _NEW_REQUEST, reach=Reach.LINKS, in_links=_CHAIN_LINKS)
add("Campaign", Kind.TEXT, "The campaign; AcquisitionEra if not given.", form=names.CAMPAIGN)
add("PrepID", Kind.TEXT, "The request's id in the system that asked for it.", default=None, form=names.LINE)

add = _group("Software", _NEW_REQUEST, reach=Reach.LINKS, in_links=_CHAIN_LINKS, required_in=_ALL)
add("CMSSWVersion", Kind.TEXT, "The release.", form=names.RELEASE)
add("ScramArch", Kind.NAMES, "The architectures that it may run on.", form=names.ARCHITECTURE)
add("GlobalTag", Kind.TEXT, "The conditions.", form=names.LINE, required_in_links=("Step",))
add = _group("Software", _NEW_REQUEST, default=None)
add("ConfigCacheID", Kind.TEXT, "The configuration to run, by its id in the configuration cache.",
    form=names.IDENTIFIER, stages=_FIXED, reach=Reach.FIRST, required_in=_RERECO, in_links=_ALL_LINKS,
    required_in_links=_ALL_LINKS)
add("ConfigCacheUrl", Kind.TEXT, "Where agents fetch configurations; this service if not given.", form=names.COUCH_URL)
add("GlobalTagConnect", Kind.TEXT, "A connection string for the conditions.", form=names.LINE, reach=Reach.RECORD)
add("OverrideCatalog", Kind.TEXT, "A file catalogue to use in place of the site's.", form=names.LINE)
add("Scenario", Kind.TEXT, "A processing scenario.", form=names.LINE, types=_SPLIT_AT_TOP, reach=Reach.RECORD)
add("EnableNewStageout", Kind.FLAG, "Use the agents' newer stage-out code.", default=False)

add = _group("Chains", _FIXED, types=())
add("TaskChain", Kind.WHOLE, "How many tasks follow, as Task1, Task2 and so on.",
    maximum=MAX_LINKS, types=_TASK_CHAIN, required_in=_TASK_CHAIN)
add("StepChain", Kind.WHOLE, "How many steps follow, as Step1, Step2 and so on.",
    maximum=MAX_LINKS, types=_STEP_CHAIN, required_in=_STEP_CHAIN)
add("TaskName", Kind.TEXT, "The task's name.",
    form=names.TASK, in_links=("Task", "Skim"), required_in_links=("Task", "Skim"))
add("StepName", Kind.TEXT, "The step's name.", form=names.TASK, in_links=("Step",), required_in_links=("Step",))
add("InputTask", Kind.TEXT, "The earlier task that this one reads.", form=names.TASK, in_links=("Task",))
add("InputStep", Kind.TEXT, "The earlier step that this one reads.", form=names.TASK, in_links=("Step",))
add("InputFromOutputModule", Kind.TEXT, "The output module that it reads.",
    form=names.MODULE, in_links=_ALL_LINKS, required_in_links=("Skim",))
add("KeepOutput", Kind.FLAG, "Whether its outputs are merged into datasets. They are, if not given.",
    in_links=_CHAIN_LINKS)
add("TransientOutputModules", Kind.NAMES, "Modules that only feed a later task, and are not merged.",
    default=[], form=names.MODULE, types=_RERECO, reach=Reach.FIRST, in_links=("Task",))

add = _group("Input", _NEW_REQUEST, reach=Reach.FIRST, types=_READ_A_DATASET, in_links=_CHAIN_LINKS)
add("InputDataset", Kind.TEXT, "The dataset to read.", form=names.DATASET, stages=_FIXED, required_in=_READ_A_DATASET)
add("RunWhitelist", Kind.RUNS, "Read only these runs.", default=[])
add("RunBlacklist", Kind.RUNS, "Leave out these runs.", default=[])
add("BlockWhitelist", Kind.NAMES, "Read only these blocks.", default=[], form=names.BLOCK)
add("BlockBlacklist", Kind.NAMES, "Leave out these blocks.", default=[], form=names.BLOCK)
add("LumiList", Kind.LUMI_MASK, "Read only these lumis: [first, last] ranges by run.", default={}, types=_ALL)
add("IncludeParents", Kind.FLAG, "Read the input files' parents too.", default=False, types=_ALL, stages=_FIXED)
add = _group("Input", _NEW_REQUEST)
add("MCPileup", Kind.TEXT, "Simulated pileup to mix in.", form=names.DATASET, types=(), in_links=_CHAIN_LINKS)
add("DataPileup", Kind.TEXT, "Real pileup to mix in.", form=names.DATASET, types=(), in_links=_CHAIN_LINKS)
add("DeterministicPileup", Kind.FLAG, "Mix the same pileup events on every run.",
    default=False, types=_STEP_CHAIN, reach=Reach.FIRST, in_links=("Task",))
add("DbsUrl", Kind.TEXT, "The catalogue in which agents look up the input.",
    default="https://cmsweb-prod.cern.ch/dbs/prod/global/DBSReader", form=names.URL)
add("OpenRunningTimeout", Kind.WHOLE, "How long to wait for more input blocks.", default=0, minimum=0, unit="s")

add = _group("Generation", _FIXED, types=(), in_links=_CHAIN_LINKS)
add("RequestNumEvents", Kind.WHOLE, "Events wanted after the filter. Required where there is no input.",
    maximum=10**12, rounds_down=True)
add("FilterEfficiency", Kind.NUMBER, "The share of generated events that is kept; 1 if not given.",
    minimum=1e-12, maximum=1)
add("Seeding", Kind.TEXT, "How random seeds are chosen.", choices=("AutomaticSeeding", "ReproducibleSeeding"))
add("LheInputFiles", Kind.FLAG, "Whether the generator reads LHE files.")
add("FirstEvent", Kind.WHOLE, "The first event's number.", default=1, rounds_down=True, types=_CHAINS, in_links=())
add("FirstLumi", Kind.WHOLE, "The first lumi's number.", default=1, types=_CHAINS, in_links=())

add = _group("Splitting", _UNTIL_COMPLETE, is_splitting=True, reach=Reach.FIRST, types=_SPLIT_AT_TOP,
    in_links=_ALL_LINKS)
add("SplittingAlgo", Kind.TEXT, "How input is cut into jobs. A generator is EventBased; a skim FileBased if not given.",
    default="EventAwareLumiBased", choices=("EventAwareLumiBased", "EventBased", "LumiBased", "FileBased"))
add("EventsPerJob", Kind.WHOLE, "Events in one job; 12 hours' worth if not given.", default=None, rounds_down=True)
add("EventsPerLumi", Kind.WHOLE, "Events in one generated lumi; a job's if not given.",
    rounds_down=True, types=(), in_links=_CHAIN_LINKS)
add("LumisPerJob", Kind.WHOLE, "Lumis in one LumiBased job.", default=8)
add("FilesPerJob", Kind.WHOLE, "Files in one FileBased job.", default=1)
add = _group("Splitting", _UNTIL_COMPLETE, is_splitting=True, types=())
add("JobTimeLimit", Kind.WHOLE, "The longest that a one-lumi job may be estimated at; 48 hours if not given.",
    unit="s", types=_RERECO + _CHAINS, by_task=True, reach=Reach.WORKERS)
add("HaltJobOnFileBoundaries", Kind.FLAG, "End a job where an input file ends.")

add = _group("Naming", _UNTIL_ASSIGNED, reach=Reach.LINKS, by_task=True, in_links=_CHAIN_LINKS)
add("AcquisitionEra", Kind.TEXT, "The first part of the outputs' processed name.", form=names.ERA, required_in=_ALL)
add("ProcessingString", Kind.TEXT, "The middle part of the processed name.",
    form=names.PROCESSING_STRING, required_in=_ALL)
add("ProcessingVersion", Kind.WHOLE, "The version that ends the processed name.",
    default=1, minimum=0, maximum=999_999_999)
add = _group("Naming", _UNTIL_ASSIGNED)
add("MergedLFNBase", Kind.TEXT, "Where merged files go.", default="/store/data", form=names.LFN_BASE)
add("UnmergedLFNBase", Kind.TEXT, "Where unmerged files go.", default="/store/unmerged", form=names.LFN_BASE)
add = _group("Naming", _FIXED)
add("PrimaryDataset", Kind.TEXT, "The outputs' primary dataset; the input's if not given.",
    default=None, form=names.PRIMARY_DATASET, types=_SPLIT_AT_TOP + _STEP_CHAIN, in_links=_CHAIN_LINKS)
add("RunNumber", Kind.WHOLE, "A run number to put in file paths.", default=0, minimum=0, maximum=999_999_999)
add("PhysicsGroup", Kind.TEXT, "The group whose results these are. It ends MergedLFNBase.",
    form=names.PHYSICS_GROUP, types=_STORE_RESULTS, required_in=_STORE_RESULTS)
add("DataTier", Kind.TEXT, "The output's tier.", default="USER", form=names.TIER, types=_STORE_RESULTS)
add("ValidStatus", Kind.TEXT, "The outputs' status in the catalogue.",
    default="PRODUCTION", choices=("PRODUCTION", "VALID"), stages=_NEW_REQUEST)

add = _group("Merging", _UNTIL_CUT, reach=Reach.MERGES)
add("MinMergeSize", Kind.WHOLE, "Merge once this much is waiting.", default=2 * 2**30, unit="bytes")
add("MaxMergeSize", Kind.WHOLE, "The largest merged file.", default=4 * 2**30, unit="bytes")
add("MaxMergeEvents", Kind.WHOLE, "The most events in a merged file.", default=100_000_000, rounds_down=True)
add("MaxWaitTime", Kind.WHOLE, "Merge what there is after this long.", default=86400, unit="s")
add("RobustMerge", Kind.FLAG, "Skip files that cannot be read.", default=True, stages=_NEW_REQUEST, reach=Reach.REQUEST)

add = _group("Harvesting", _NEW_REQUEST)
add("EnableHarvesting", Kind.FLAG, "Harvest every merged DQM or DQMIO output.", default=False, stages=_FIXED)
add("DQMConfigCacheID", Kind.TEXT, "The harvesting configuration.",
    default=None, form=names.IDENTIFIER, stages=_FIXED, required_in=_DQM_HARVEST)
add("DQMUploadUrl", Kind.TEXT, "Where harvested histograms go; several are joined by ;.",
    default="https://cmsweb.cern.ch/dqm/dev", form=names.LINE, required_in=_DQM_HARVEST)
add("DQMUploadProxy", Kind.TEXT, "A credential's path for that upload.", default=None, form=names.LINE)
add("DQMHarvestUnit", Kind.TEXT, "A job for each run, or one for all.", default="byRun", choices=("byRun", "multiRun"))
add("DQMSequences", Kind.NAMES, "Sequences to harvest.", default=[], form=names.LINE, reach=Reach.RECORD)
add("PeriodicHarvestInterval", Kind.WHOLE, "Harvest this often while the request runs, too.",
    default=0, minimum=0, unit="s", stages=_FIXED)
add("HarvestingMemory", Kind.NUMBER, "Memory for the harvest tasks below merges.",
    default=3072, unit="MB", maximum=10_000_000, reach=Reach.HARVESTS, stages=_UNTIL_COMPLETE)

add = _group("Placement", _ASSIGNED)
add("Team", Kind.LABEL, "The agents that run it. Required to assign.", form=names.LINE)
add("SiteWhitelist", Kind.NAMES, "Sites that may run it. Required to assign.",
    form=names.SITE, stages=_ASSIGNED | {Stage.LIVE}, required_in=_STORE_RESULTS)
add("SiteBlacklist", Kind.NAMES, "Sites that may not run it.",
    default=[], form=names.SITE, stages=_ASSIGNED | {Stage.LIVE})
add("TrustSitelists", Kind.FLAG, "Run at any listed site, wherever the input is.", default=False)
add("TrustPUSitelists", Kind.FLAG, "Run at any listed site, wherever the pileup is.", default=False)
add("AllowOpportunistic", Kind.FLAG, "Allow opportunistic resources.", default=False)
add("Dashboard", Kind.TEXT, "The activity under which jobs are monitored.", default="production", choices=(
    "production", "reprocessing", "relval", "tier0", "t0", "harvesting", "storeresults", "integration", "test",
    "analysis"))

add = _group("Limits", _ASSIGNED, unit="s")
add("SoftTimeout", Kind.WHOLE, "A job is asked to stop after this long.", default=129_600)
add("GracePeriod", Kind.WHOLE, "It is killed this much later.", default=300)
add("HardTimeout", Kind.WHOLE, "It is always SoftTimeout + GracePeriod.",
    reach=Reach.NOTHING, stages=frozenset(Stage))

add = _group("Data placement", _ASSIGNED)
add("CustodialSites", Kind.NAMES, "Sites that archive the outputs.", default=[], form=names.SITE)
add("NonCustodialSites", Kind.NAMES, "Sites that keep a copy on disk.", default=[], form=names.SITE)
add("SubscriptionPriority", Kind.TEXT, "How urgent those copies are.",
    default="Low", choices=("Low", "Normal", "High", "Reserved"))
add("DeleteFromSource", Kind.FLAG, "Move outputs instead of copying them.", default=False, stages=_UNTIL_CUT)
add("DatasetLifetime", Kind.WHOLE, "How long copies are kept; 0 is for ever.", default=0, minimum=0, unit="s")
add("BlockCloseMaxWaitTime", Kind.WHOLE, "Close an output block after this long.", default=66400, unit="s")
add("BlockCloseMaxFiles", Kind.WHOLE, "Close it at this many files.", default=500)
add("BlockCloseMaxEvents", Kind.WHOLE, "Close it at this many events.", default=25_000_000, rounds_down=True)
add("BlockCloseMaxSize", Kind.WHOLE, "Close it at this size.", default=5 * 10**12, unit="bytes")
add("Override", Kind.OBJECT, "Settings passed to the agents' log steps.",
    default={"eos-lfn-prefix": "root://eoscms.cern.ch//eos/cms/store/logs/prod/recent/PRODUCTION"})

add = _group("Resubmission", _RESUBMITTED)
add("OriginalRequestName", Kind.TEXT, "The request whose work failed. Required.", form=names.REQUEST)
add("InitialTaskPath", Kind.TEXT, "The failed task, by its path or name. Required.", form=names.TASK_PATH)
add("CollectionName", Kind.TEXT, "The list of failed work; the parent's name if not given.", form=names.IDENTIFIER)
add("ACDCServer", Kind.TEXT, "Where that list is; this service if not given.", form=names.COUCH_URL)
add("ACDCDatabase", Kind.TEXT, "Its database.", default="acdcserver", form=names.IDENTIFIER)
add("IgnoredOutputModules", Kind.NAMES, "Leave out the tasks that read these modules.",
    default=[], form=names.MODULE, stages=_NEW_REQUEST)

add = _group("Accepted with a warning", frozenset(Stage), reach=Reach.NOTHING)
add("MaxRSS", Kind.NOTE, "The watchdog's limit follows Memory.")
add("MaxVSize", Kind.NOTE, "Virtual size is not limited; Memory is.")
for _name in ("AutoApproveSubscriptionSites", "CustodialSubType", "NonCustodialSubType", "CustodialGroup",
              "NonCustodialGroup"):
    add(_name, Kind.NOTE, "Copies follow CustodialSites and NonCustodialSites.")
# fmt: on

# The service writes these, so they are ignored when a document is sent back.
WRITTEN_BY_SERVICE = frozenset(
    {"_id", "_rev", "_attachments", "Requestor", "RequestorDN", "RequestName", "RequestDate", "RequestTransition"}
    | {"PriorityTransition", "InitialPriority", "CouchURL", "CouchDBName", "CouchWorkloadDBName", "RequestWorkflow"}
    | {"OutputDatasets", "OutputModulesLFNBases", "ChainParentageMap", "OriginalRequestType", "ResubmissionCount"}
    | {"TotalEstimatedJobs", "TotalInputEvents", "TotalInputLumis", "TotalInputFiles", "ReqMgr2Only"}
)
# What the work queue reports, and the total that each one is added to.
STATISTICS = {
    "total_jobs": "TotalEstimatedJobs",
    "input_events": "TotalInputEvents",
    "input_lumis": "TotalInputLumis",
    "input_num_files": "TotalInputFiles",
}
NAME_PARTS = ("AcquisitionEra", "ProcessingString", "ProcessingVersion")
SITE_LISTS = ("SiteWhitelist", "SiteBlacklist")
OPPOSITE_SITE_LIST = {"SiteWhitelist": "SiteBlacklist", "SiteBlacklist": "SiteWhitelist"}
# These are the two above and the lists of sites that store the outputs. Each takes sites to add and to remove.
LISTS_OF_SITES = tuple(name for name, parameter in PARAMETERS.items() if parameter.is_site_list)
LFN_BASES = ("MergedLFNBase", "UnmergedLFNBase")
HARDWARE = ("Multicore", "EventStreams", "RequiresGPU", "GPUParams")
JOB_SIZES = ("EventsPerJob", "EventsPerLumi", "LumisPerJob", "FilesPerJob")
# Figures that the compiler needs and no call sets. They go into each record, so a later release cannot move them.
CONSTANTS = {"JobTargetSeconds": 43200, "UnsetMemoryLimit": 2355.2, "UnassignedSoftTimeout": 169_200}


def stages_of(parameter: Parameter, request_type: str) -> frozenset[Stage]:
    """Return the stages at which a parameter may be set. Whatever a type requires can be set at its creation."""
    if request_type in parameter.required_in:
        return parameter.stages | _FIXED
    return parameter.stages


def defaults(request_type: str) -> dict[str, Any]:
    """Return the values of a new request's bottom layer."""
    values: dict[str, Any] = dict(CONSTANTS)
    for name, parameter in PARAMETERS.items():
        if request_type in parameter.types and parameter.default is not NO_DEFAULT:
            values[name] = parameter.default
    return values | dict(TYPES[request_type].defaults)
