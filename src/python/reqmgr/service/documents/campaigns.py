"""Campaign documents, whose `parameters` supply assignment values that nobody has given."""

from typing import Any

import orjson
from jsonschema import Draft202012Validator

from reqmgr.model.parameter import RERECO, STORE_RESULTS, Stage
from reqmgr.model.parameters import LFN_BASES, NAME_PARTS, PARAMETERS
from reqmgr.model.problems import Problem, refuse
from reqmgr.model.record import Layer, LayerKind
from reqmgr.schemas.fields import ParameterField
from reqmgr.schemas.request import Arguments, read_request
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.writes import Write

CAMPAIGNS = "campaignconfig"

_SUPPLIED = {
    name: parameter
    for name, parameter in PARAMETERS.items()
    if Stage.ASSIGNMENT in parameter.stages and parameter.group != "Splitting" and not parameter.instruction
}
CAMPAIGN_SCHEMA: dict[str, Any] = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "A campaign",
    "description": "Other members are free, since other services keep their own here.",
    "type": "object",
    "properties": {
        "CampaignName": {"type": "string"},
        "parameters": {
            "description": "Assignment values for every request of the campaign, where its callers gave none.",
            "type": "object",
            "properties": {name: ParameterField(p, by_task=False).json_schema() for name, p in _SUPPLIED.items()},
            "additionalProperties": False,
        },
    },
}
_VALIDATOR = Draft202012Validator(CAMPAIGN_SCHEMA)


def checked_campaign(document: Any) -> Any:
    """The document to store: its `parameters` normalised as an assignment's are, and all of it within the schema."""
    if isinstance(document, dict) and isinstance(document.get("parameters"), dict):
        said = read_request(document["parameters"], RERECO)
        said.problems += (Problem(key, "unknown", "a campaign cannot set a skim's fields") for key in said.links)
        said.problems += (Problem(n, "invalid", "a campaign cannot set it") for n in said.values if n not in _SUPPLIED)
        if isinstance(said.values.get("Memory"), str):
            said.problems.append(Problem("Memory", "invalid", "a campaign gives a number of MB, not an increase"))
        refuse(Problem(f"parameters.{problem.field}", problem.code, problem.message) for problem in said.problems)
        document = {**document, "parameters": said.values}
    errors = _VALIDATOR.iter_errors(document)
    refuse(Problem(".".join(map(str, error.absolute_path)), "invalid", error.message[:300]) for error in errors)
    return document


def campaign_layers(service: Service, write: Write, request: Request, said: Arguments) -> tuple[Layer, ...]:
    """The layer that goes under an assignment, if the request's campaign has anything to add."""
    spec, campaign = request.spec, request.spec.value("Campaign")
    # A resubmission of assigned work has its parent's assignment underneath instead.
    stored = None if spec.assigned else service.store.document(CAMPAIGNS, campaign)
    supplied = orjson.loads(stored.body).get("parameters") if stored else None
    if not supplied:
        return ()
    parents_own = (*NAME_PARTS, *LFN_BASES) if spec.recovery else ()
    values = {name: value for name, value in supplied.items() if name not in parents_own}
    if spec.request_type == STORE_RESULTS:
        values.pop("MergedLFNBase", None)  # Its PhysicsGroup has said where its files go.
    _keep_site_lists_apart(values, said, request)
    steps = [step for task in spec.tasks.values() for step in task.steps]
    if not spec.top.dataset:
        values.pop("TrustSitelists", None)
    if not any(step.mc_pileup or step.data_pileup for step in steps):
        values.pop("TrustPUSitelists", None)
    return (
        write.layer(LayerKind.CAMPAIGN, spec.name, values=values, sent={"campaign": campaign, "parameters": supplied}),
    )


def _keep_site_lists_apart(values: dict[str, Any], said: Arguments, request: Request) -> None:
    """A caller's list wins over the campaign's other one. Between the campaign's own two, the blacklist wins."""
    callers = {
        name: said.values.get(name, request.spec.value(name)) or [] for name in ("SiteWhitelist", "SiteBlacklist")
    }
    if "SiteBlacklist" in values:
        values["SiteBlacklist"] = [site for site in values["SiteBlacklist"] if site not in callers["SiteWhitelist"]]
    if "SiteWhitelist" in values:
        banned = callers["SiteBlacklist"] or values.get("SiteBlacklist", ())
        values["SiteWhitelist"] = [site for site in values["SiteWhitelist"] if site not in banned]
        if banned and not (values["SiteWhitelist"] or callers["SiteWhitelist"]):
            said.problems.append(Problem("SiteWhitelist", "required", "every site of the campaign's is blacklisted"))
