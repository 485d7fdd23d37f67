"""The published JSON Schema of the spec. Later releases may add properties without raising `format`."""

from typing import Any

from reqmgr.formats.spec_json import SPEC_FORMAT
from reqmgr.model.spec import TaskType
from reqmgr.model.status import STATUSES

Schema = dict[str, Any]

_TEXT: Schema = {"type": "string"}
_FLAG: Schema = {"type": "boolean"}
_WHOLE: Schema = {"type": "integer", "minimum": 0}
_COUNT: Schema = {"type": "integer", "minimum": 1}
_AMOUNT: Schema = {"type": "number", "exclusiveMinimum": 0}


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _or_null(schema: Schema, description: str = "") -> Schema:
    return {**schema, "type": [schema["type"], "null"], **({"description": description} if description else {})}


_STEP = _object(
    name=_TEXT,
    link=_TEXT,
    release=_TEXT,
    architectures=_list(_TEXT),
    global_tag=_or_null(_TEXT),
    config_id=_or_null(_TEXT),
    cores=_COUNT,
    event_streams=_WHOLE,
    gpu={"enum": ["forbidden", "optional", "required"]},
    gpu_requirements=_or_null({"type": "object"}),
    keeps_output=_FLAG,
    input_step=_or_null(_TEXT),
    input_module=_or_null(_TEXT),
    mc_pileup=_or_null(_TEXT),
    data_pileup=_or_null(_TEXT),
    outputs=_list(_object(module=_TEXT, dataset=_TEXT, lfn_base=_TEXT, merged_lfn_base=_TEXT, is_merged=_FLAG)),
)
_DATASET = _object(
    name=_TEXT,
    run_whitelist=_list(_COUNT),
    run_blacklist=_list(_COUNT),
    block_whitelist=_list(_TEXT),
    block_blacklist=_list(_TEXT),
)
_DEPENDS_ON_FILES = "Null where it depends on how many events the input files hold."
_TASK = _object(
    name=_TEXT,
    path=_TEXT,
    type={"enum": [member.value for member in TaskType]},
    parent=_or_null(_TEXT),
    children=_list(_TEXT),
    prep_id=_or_null(_TEXT),
    input=_object(
        dataset=_or_null(_DATASET),
        generation=_or_null(_object(total_events=_COUNT, first_event=_COUNT, first_lumi=_COUNT)),
        step=_or_null(_TEXT, "The step of the parent task that this one reads."),
        module=_or_null(_TEXT),
        lumi_mask=_or_null(_TEXT, "A key of lumi_masks."),
    ),
    splitting=_object(algorithm=_TEXT),
    memory_mb=_or_null(_AMOUNT),
    memory_limit_mb={**_AMOUNT, "description": "Where the watchdog kills a job."},
    cores=_COUNT,
    time_per_event_s=_or_null(_AMOUNT),
    size_per_event_kb=_or_null(_AMOUNT),
    extra_requirements=_TEXT,
    job=_object(
        memory_mb=_COUNT,
        cores=_COUNT,
        gpus=_WHOLE,
        events=_or_null(_COUNT, _DEPENDS_ON_FILES),
        wall_time_minutes=_or_null(_COUNT, _DEPENDS_ON_FILES),
        disk_kb=_or_null(_COUNT, _DEPENDS_ON_FILES),
        priority=_WHOLE,
    ),
    steps=_list(_STEP),
)
SPEC_SCHEMA: Schema = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "A compiled request",
    **_object(
        format={"const": SPEC_FORMAT},
        name=_TEXT,
        request_type={**_TEXT, "description": "Of the first ancestor, so never Resubmission."},
        status={"enum": list(STATUSES)},
        revision={**_COUNT, "description": "Rises with every write."},
        generation={**_COUNT, "description": "Rises with every write that sets a value."},
        priority=_WHOLE,
        team=_or_null(_TEXT),
        campaign=_TEXT,
        sites=_object(whitelist=_list(_TEXT), blacklist=_list(_TEXT), trust_input=_FLAG, trust_pileup=_FLAG),
        soft_timeout_s=_COUNT,
        hard_timeout_s=_COUNT,
        recovery=_or_null(
            _object(parent=_TEXT, task_path=_TEXT, collection=_TEXT, server=_TEXT, database=_TEXT, depth=_COUNT)
        ),
        output_datasets=_list(_TEXT),
        lumi_masks={"type": "object", "additionalProperties": {"type": "object"}},
        tasks={**_list(_TASK), "minItems": 1, "description": "Each parent before its children."},
    ),
}
