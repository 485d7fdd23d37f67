// Explains a conflict: who has changed what since the page was loaded.

import { DATA, read } from "./api.js";
import { shown } from "./words.js";

const MOST_REQUESTS = 10;
// No person sent these layers, or they cannot have caused a conflict.
const UNLISTED_KINDS = ["defaults", "copy", "campaign", "statistics"];
const CREATING_KINDS = ["creation", "clone", "resubmission"];
const UNLISTED_FIELDS = ["RequestStatus", "cascade"];

// Return a line for each recent write to the requests on which two previews differ.
export async function whoChangedWhat(ownRequest, shownBefore, shownNow, since) {
  const before = rowsByRequest(shownBefore);
  const now = rowsByRequest(shownNow);
  const names = new Set(ownRequest ? [ownRequest] : []);
  for (const name of [...now.keys(), ...before.keys()]) {
    if (name && JSON.stringify(before.get(name)) !== JSON.stringify(now.get(name))) names.add(name);
  }
  const readHistory = (name) => read(`${DATA}/history/${encodeURIComponent(name)}`);
  const histories = await Promise.all([...names].slice(0, MOST_REQUESTS).map(readHistory));
  return histories
    .flatMap((history) => history.result)
    .filter((layer) => layer.when > since && !UNLISTED_KINDS.includes(layer.kind))
    .toSorted((one, other) => one.when - other.when)
    .map((layer) => describe(layer, ownRequest));
}

function rowsByRequest({ result, changes, moved = [], skipped = [] }) {
  // A request that the dry run would create has no history.
  const unmade = new Set(result.filter((row) => row.created).map((row) => row.request));
  const rows = [...result, ...changes, ...moved, ...skipped].filter((row) => !unmade.has(row.request));
  return Map.groupBy(rows, (row) => row.request);
}

function describe({ who, kind, request, status, sent }, ownRequest) {
  if (CREATING_KINDS.includes(kind)) return `${who} created ${request}`;
  const name = request === ownRequest ? "this request" : request;
  const fields = Object.entries(sent).filter(([field]) => !UNLISTED_FIELDS.includes(field));
  const values = fields.map(([field, value]) => describeValue(field, value)).join("; ");
  if (!status) return `${who} changed ${name}: ${values || kind}`;
  const move = `${who} moved ${name} to ${status}`;
  return values ? `${move}: ${values}` : move;
}

function describeValue(field, value) {
  const isMap = value?.constructor === Object;
  if (!isMap) return `${field} ${shown(value)}`;
  const entries = Object.entries(value).map(([key, entry]) => `${key} ${shown(entry)}`);
  return `${field} (${entries.join("; ")})`;
}
