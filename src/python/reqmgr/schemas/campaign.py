"""This module reads a campaign's document, in which other tools keep their own keys beside ours."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator
from marshmallow import ValidationError

from reqmgr.model import names
from reqmgr.model.documents import JsonSchema
from reqmgr.model.parameter import Kind, Reach, Stage
from reqmgr.model.parameters import LFN_BASES, PARAMETERS, SITE_LISTS
from reqmgr.model.policy import Act
from reqmgr.model.problems import Invalid, MinorWarning, Problem, quoted, refuse
from reqmgr.model.record import Values
from reqmgr.model.relative import ListEdit, has_increase
from reqmgr.model.request_types import RERECO
from reqmgr.schemas.fields import ParameterField
from reqmgr.schemas.policy import POLICY
from reqmgr.schemas.request import read_request
from reqmgr.schemas.values import items, number

_SUPPLIED = {
    name: ParameterField(parameter, by_task=False)
    for name, parameter in PARAMETERS.items()
    if Stage.ASSIGNMENT in parameter.stages
    and parameter.reach is not Reach.NOTHING
    and not (parameter.is_splitting or parameter.instruction)
}
_NUMBERS = {name for name in _SUPPLIED if PARAMETERS[name].kind in (Kind.WHOLE, Kind.NUMBER, Kind.MEMORY)}
_FACTOR = r"x[0-9]+(\.[0-9]+)?"
_FACTOR_SCHEMA: JsonSchema = {"type": "string", "pattern": f"^{_FACTOR}$"}
_SUPPLIED_BY_FOLDED_NAME = {name.casefold(): name for name in _SUPPLIED}
_MEMBERS: dict[str, JsonSchema] = {
    "CampaignName": {"type": "string"},
    "parameters": {
        "description": "Assignment values for every request of the campaign, where its callers gave none. "
        "Keys that are not listed here are kept for other tools.",
        "type": ["object", "null"],
        "properties": {
            name: {"anyOf": [field.json_schema(), _FACTOR_SCHEMA]} if name in _NUMBERS else field.json_schema()
            for name, field in _SUPPLIED.items()
        },
    },
    "policy": POLICY.json_schema(),
    "go": {"description": "With false, the campaign's requests are held."},
    "fractionpass": {"description": "The share of each dataset that must be done before close-out."},
    **{name: {"description": f"These sites are added to parameters.{name}."} for name in SITE_LISTS},
}
CAMPAIGN_SCHEMA: JsonSchema = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "A campaign",
    "description": "Other members are free, since other services keep their own here.",
    "type": "object",
    "properties": _MEMBERS,
}
_VALIDATOR = Draft202012Validator(CAMPAIGN_SCHEMA)
_MOST_NAMED = 200  # Of one object's keys. A body can hold 400,000 of them.
_AS_CLOSE_AS_A_TYPO = 0.8
_KEPT = "it is kept for other tools, and this service does not act on it"


class ReadCampaign(NamedTuple):
    """This is a campaign's document as it is to be stored, with a warning for each key that is not acted on."""

    document: dict[str, Any]
    warnings: list[Problem]


def read_campaign(sent: dict[str, Any]) -> ReadCampaign:
    """Return the campaign with its `parameters` normalised as an assignment's are, or refuse it."""
    document = dict(sent)
    warnings = [*_ignored_sites(sent), *_unreadable_fractions(sent), *_unused_members(sent)]
    if isinstance(sent.get("parameters"), dict):
        document["parameters"] = _read_parameters(sent["parameters"], warnings)
    if isinstance(sent.get("policy"), dict):
        document["policy"] = _read_policy(sent["policy"])
    problems = []
    for error in _VALIDATOR.iter_errors(document):
        path = ".".join(map(str, error.absolute_path))
        problems.append(Problem(path, "invalid", error.message[:300]))
    refuse(problems)
    return ReadCampaign(document, [*warnings, *_no_site_left(supplied_values(document))])


def supplied_values(document: Values) -> dict[str, Any]:
    """Return the assignment values in a stored campaign. As in Unified, site lists count beside `parameters` too."""
    parameters = document.get("parameters") or {}
    values = {name: value for name, value in parameters.items() if name in _SUPPLIED and not _is_factor(name, value)}
    for name in SITE_LISTS:
        if sites := [entry for entry in _entries(document.get(name)) if _is_site(entry)]:
            values[name] = list(dict.fromkeys([*values.get(name, ()), *sites]))
    return values


def read_fraction(value: Any) -> float | None:
    """Return one share of `fractionpass`, or None if the value is not a number from 0 to 1."""
    try:
        return float(number(value, 0, 1))
    except ValidationError:
        return None


def _no_site_left(supplied: Values) -> Iterator[Problem]:
    whitelist = set(supplied.get("SiteWhitelist", ()))
    if whitelist and whitelist <= set(supplied.get("SiteBlacklist", ())):
        yield Problem("SiteBlacklist", "inconsistent", "it has every site of the whitelist, so no request gets a site")


def _unreadable_fractions(document: Values) -> Iterator[Problem]:
    sent = document.get("fractionpass")
    by_path = {"fractionpass": sent}
    if isinstance(sent, dict):
        by_path = {f"fractionpass.{tier[:200]}": sent[tier] for tier in islice(sent, _MOST_NAMED)}
    for path, value in by_path.items():
        if value is not None and read_fraction(value) is None:
            yield Problem(path, "no-effect", f"expected a number from 0 to 1, got {quoted(value)}, so 1 counts")


def _entries(site_list: Any) -> list[Any]:
    if not site_list:
        return []
    try:
        entries = items(site_list)
    except ValidationError:
        return [site_list]
    return [entry.strip() if isinstance(entry, str) else entry for entry in entries]


def _is_site(entry: Any) -> bool:
    return isinstance(entry, str) and names.SITE.matches(entry)


def _ignored_sites(document: Values) -> Iterator[Problem]:
    for name in SITE_LISTS:
        if others := [quoted(entry) for entry in _entries(document.get(name)) if not _is_site(entry)]:
            yield Problem(name, "no-effect", f"left out: {', '.join(others[:10])}; expected {names.SITE.expected}")


def _unused_members(document: Values) -> Iterator[Problem]:
    members_by_folded_name = {name.casefold(): name for name in _MEMBERS}
    for key in islice((key for key in document if key not in _MEMBERS), _MOST_NAMED):
        path = key[:200]
        if member := members_by_folded_name.get(key.casefold()):
            yield Problem(path, "no-effect", f"{_KEPT}; it acts on {member}")
        elif key in _SUPPLIED:
            yield Problem(path, "no-effect", f"{_KEPT}; it acts on parameters.{key}")
        elif key in list(Act):
            yield MinorWarning(path, "no-effect", f"{_KEPT}; it acts on policy.{key}")
        else:
            yield MinorWarning(path, "no-effect", _KEPT)


def _read_parameters(sent: Values, warnings: list[Problem]) -> Values:
    """Return the parameters to store. Keys for other tools stay as they came, and each adds a warning."""
    supplied = {}
    hints = {}
    problems = []
    for key, value in sent.items():
        name = _SUPPLIED_BY_FOLDED_NAME.get(key.strip().casefold())
        if name is None or _is_factor(name, value):
            hints[key] = value
        elif name in supplied:
            problems.append(Problem(name, "duplicate", "it is given twice, in different spellings"))
        else:
            supplied[name] = value
    # A ReReco takes every field that a campaign can supply.
    arguments = read_request(supplied, RERECO.name)
    problems += arguments.problems
    for name, value in arguments.values.items():
        if name == "Memory" and has_increase(value):
            problems.append(Problem(name, "invalid", "a campaign gives a number of MB, not an increase"))
        elif isinstance(value, ListEdit):
            problems.append(Problem(name, "invalid", "a campaign gives the whole list, not sites to add or remove"))
        elif PARAMETERS[name].by_task and isinstance(value, dict):
            problems.append(Problem(name, "invalid", "a campaign gives one value, not a map by task"))
        elif name in LFN_BASES and not names.STAGE_OUT_BASE.matches(value):
            message = f"every assignment with it will be refused: expected {names.STAGE_OUT_BASE.expected}"
            arguments.warnings.append(Problem(name, "refused-later", message))
    for key in islice(hints, _MOST_NAMED):
        if meant := _misspelt_parameter(key):
            problems.append(Problem(key, "unknown", f"unknown field; did you mean {meant}?"))
        else:
            # Whoever puts a key among the parameters expects jobs to get it, so this warning is not a minor one.
            arguments.warnings.append(Problem(key[:200], "no-effect", _KEPT))
    refuse(problem.within("parameters") for problem in problems)
    warnings += (warning.within("parameters") for warning in arguments.warnings)
    return {**arguments.values, **hints}


def _is_factor(name: str, value: Any) -> bool:
    """Return whether a value is a hint such as "x2", by which the operators' scripts multiply a request's own."""
    return name in _NUMBERS and isinstance(value, str) and re.fullmatch(_FACTOR, value) is not None


def _misspelt_parameter(key: str) -> str | None:
    """Return the parameter that a key was meant to be, if it is so close to one that it has to be a typing error."""
    if key in PARAMETERS or key.strip().casefold() in _SUPPLIED_BY_FOLDED_NAME:
        return None
    of_like_length = [name for name in _SUPPLIED if abs(len(name) - len(key)) <= 1]
    return next(iter(get_close_matches(key, of_like_length, n=1, cutoff=_AS_CLOSE_AS_A_TYPO)), None)


def _read_policy(sent: Values) -> dict[str, bool]:
    try:
        switches = POLICY.read(sent)
    except Invalid as refusal:
        raise Invalid(*(problem.within("policy") for problem in refusal.problems)) from None
    return {act: switches[act] for act in sent}
