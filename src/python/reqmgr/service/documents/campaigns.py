"""Campaign documents, whose `parameters` supply the assignment values that no user has given."""

from typing import Any

import orjson
from jsonschema import Draft202012Validator

from reqmgr.compiler.checks import has_pileup
from reqmgr.compiler.site_lists import list_given_by_user
from reqmgr.model.auxiliary import CAMPAIGNS
from reqmgr.model.parameter import Stage
from reqmgr.model.parameters import LFN_BASES, NAME_PARTS, PARAMETERS
from reqmgr.model.problems import Invalid, Problem, refuse
from reqmgr.model.record import Layer, LayerKind, Values
from reqmgr.model.relative import ListEdit, has_increase
from reqmgr.model.request_types import RERECO
from reqmgr.model.spec import Spec
from reqmgr.schemas.fields import JsonSchema, ParameterField
from reqmgr.schemas.policy import POLICY
from reqmgr.schemas.request import Arguments, read_request
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.writes import Write

_SUPPLIED = {
    name: ParameterField(parameter, by_task=False)
    for name, parameter in PARAMETERS.items()
    if Stage.ASSIGNMENT in parameter.stages and not parameter.is_splitting and not parameter.instruction
}
CAMPAIGN_SCHEMA: JsonSchema = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "A campaign",
    "description": "Other members are free, since other services keep their own here.",
    "type": "object",
    "properties": {
        "CampaignName": {"type": "string"},
        "parameters": {
            "description": "Assignment values for every request of the campaign, where its callers gave none.",
            "type": "object",
            "properties": {name: field.json_schema() for name, field in _SUPPLIED.items()},
            "additionalProperties": False,
        },
        "policy": POLICY.json_schema(),
    },
}
_VALIDATOR = Draft202012Validator(CAMPAIGN_SCHEMA)


def checked_campaign(document: Any) -> Any:
    """Return the campaign to store, with its `parameters` normalised as an assignment's are, or refuse it."""
    if isinstance(document, dict) and isinstance(document.get("parameters"), dict):
        document = {**document, "parameters": _read_parameters(document["parameters"])}
    if isinstance(document, dict) and isinstance(document.get("policy"), dict):
        document = {**document, "policy": _read_policy(document["policy"])}
    problems = []
    for error in _VALIDATOR.iter_errors(document):
        path = ".".join(map(str, error.absolute_path))
        problems.append(Problem(path, "invalid", error.message[:300]))
    refuse(problems)
    return document


def campaign_layers(service: Service, write: Write, request: Request, assignment: Arguments) -> tuple[Layer, ...]:
    """Return the layer that goes under an assignment, or no layer if the request's campaign has nothing to add."""
    spec = request.spec
    if spec.assigned:  # It has an earlier assignment underneath instead: its parent's, or its own before it failed.
        return ()
    campaign = spec.value("Campaign")
    stored = service.store.document(CAMPAIGNS, campaign)
    parameters = orjson.loads(stored.body).get("parameters") if stored else None
    if not parameters:
        return ()
    left_out = _not_applicable(spec)
    values = {name: value for name, value in parameters.items() if name not in left_out}
    _keep_site_lists_apart(values, assignment, spec)
    sent = {"campaign": campaign, "parameters": parameters}
    return (write.layer(LayerKind.CAMPAIGN, spec.name, values=values, sent=sent),)


def _read_parameters(sent: Values) -> Values:
    # A ReReco takes every field that a campaign can supply.
    arguments = read_request(sent, RERECO.name)
    problems = arguments.problems
    problems += (Problem(key, "unknown", "a campaign cannot set a skim's fields") for key in arguments.links)
    for name, value in arguments.values.items():
        if name not in _SUPPLIED:
            problems.append(Problem(name, "invalid", "a campaign cannot set it"))
        elif name == "Memory" and has_increase(value):
            problems.append(Problem(name, "invalid", "a campaign gives a number of MB, not an increase"))
        elif isinstance(value, ListEdit):
            problems.append(Problem(name, "invalid", "a campaign gives the whole list, not sites to add or remove"))
    refuse(problem.within("parameters") for problem in problems)
    return arguments.values


def _read_policy(sent: Values) -> dict[str, bool]:
    try:
        switches = POLICY.read(sent)
    except Invalid as refusal:
        raise Invalid(*(problem.within("policy") for problem in refusal.problems)) from None
    return {act: switches[act] for act in sent}


def _not_applicable(spec: Spec) -> set[str]:
    """Return the parameters that a campaign does not supply to this request."""
    names: set[str] = set()
    if spec.recovery:  # It writes where its parent writes.
        names.update(NAME_PARTS, LFN_BASES)
    if spec.type.only_merges:  # Its PhysicsGroup decides where its files go.
        names.add("MergedLFNBase")
    if not spec.top.dataset:
        names.add("TrustSitelists")
    if not has_pileup(spec):
        names.add("TrustPUSitelists")
    return names


def _keep_site_lists_apart(values: dict[str, Any], assignment: Arguments, spec: Spec) -> None:
    """Take out of the campaign's lists the sites that would be on both.

    A user's list wins over the campaign's opposite one. Between the campaign's own two, the blacklist wins.
    """
    users_whitelist = _users_list("SiteWhitelist", assignment, spec)
    users_blacklist = _users_list("SiteBlacklist", assignment, spec)
    if "SiteBlacklist" in values:
        values["SiteBlacklist"] = [site for site in values["SiteBlacklist"] if site not in users_whitelist]
    if "SiteWhitelist" in values:
        banned = users_blacklist or values.get("SiteBlacklist", ())
        values["SiteWhitelist"] = [site for site in values["SiteWhitelist"] if site not in banned]
        has_no_site = not (
            values["SiteWhitelist"] or spec.value("SiteWhitelist") or assignment.values.get("SiteWhitelist")
        )
        if banned and has_no_site:
            message = "every site of the campaign's is blacklisted"
            assignment.problems.append(Problem("SiteWhitelist", "required", message))


def _users_list(name: str, assignment: Arguments, spec: Spec) -> list[str]:
    """Return the list that a user has given whole, in this assignment or earlier. Edits apply to the campaign's."""
    given = assignment.values.get(name)
    if isinstance(given, list):
        return given
    return list_given_by_user(spec.settings.get(name)) or []
