// Draws a dry run: what one job of each task gets, before and after, and everything else that would differ.

import { element, quiet, table, wrapped } from "./dom.js";
import { afterName, counted, duration, isNothing, number, shown } from "./words.js";

const JOB_SIZES = { EventsPerJob: "event", LumisPerJob: "lumi", FilesPerJob: "file" };
// A reply's changes give job sizes by the names that agents use.
const PARAMETER_OF = {
  events_per_job: "EventsPerJob",
  lumis_per_job: "LumisPerJob",
  files_per_job: "FilesPerJob",
  two_files_per_job: "FilesPerJob",
};
const IN_TABLE = ["Memory", "Multicore", "TimePerEvent", ...Object.keys(PARAMETER_OF)];
// It follows Memory, so listing it would say everything twice.
const FOLLOWS_MEMORY = "MemoryLimit";
// The heading of a new request's preview says these.
const IMPLIED = ["RequestStatus", "OriginalRequestName", "InitialTaskPath"];
const PLACEMENT = ["Team", "SiteWhitelist", "SiteBlacklist", "RequestPriority"];
const MOST_TASKS_NAMED = 3;
// Past this many tasks, those that stay as they are would push the changed ones out of sight.
const MOST_ROWS = 8;

function sizeParameter(task) {
  return Object.keys(JOB_SIZES).find((name) => task[name]);
}

function jobSize(task) {
  const name = sizeParameter(task);
  return name && counted(task[name], JOB_SIZES[name]);
}

function jobLength(task) {
  return task.EventsPerJob && task.TimePerEvent && duration(task.EventsPerJob * task.TimePerEvent);
}

// Each column has its text for a task's values, and the parameter whose origin explains it.
const COLUMNS = [
  { label: "Memory", text: (task) => task.Memory && `${number(task.Memory)} MB`, field: () => "Memory" },
  { label: "Cores", text: (task) => task.Multicore && number(task.Multicore), field: () => "Multicore" },
  { label: "Per event", text: (task) => task.TimePerEvent && `${number(task.TimePerEvent)} s`, field: () => "TimePerEvent" },
  { label: "Job size", text: jobSize, field: sizeParameter },
  { label: "Job length", text: jobLength, field: () => undefined },
];

function was(text) {
  return element("del", {}, element("span", { class: "unseen" }, "was "), text);
}

// Return a task's values after the write, and those before it, which are the same but for the changes.
function comparedTask(name, inForce, changes) {
  const after = Object.fromEntries(Object.entries(inForce).map(([field, { value }]) => [field, value]));
  const before = { ...after };
  // Where two algorithms share a parameter, the one that had a size comes last and counts.
  const sorted = changes.toSorted((one, other) => isNothing(other.before) - isNothing(one.before));
  for (const change of sorted) before[PARAMETER_OF[change.field] ?? change.field] = change.before;
  return { name, inForce, before, after, isChanged: changes.length > 0 };
}

function cell(column, { inForce, before, after }) {
  const old = column.text(before) || "–";
  const now = column.text(after) || "–";
  const attributes = { "data-label": column.label, title: inForce[column.field(after)]?.origin ?? "" };
  if (old === now) return element("td", attributes, now);
  return element("td", attributes, old !== "–" && was(old), element("ins", {}, now));
}

function taskTable(values, changes) {
  const changesOf = Map.groupBy(changes.filter(({ field }) => IN_TABLE.includes(field)), ({ task }) => task);
  const compared = Object.entries(values.tasks).map(([name, inForce]) => comparedTask(name, inForce, changesOf.get(name) ?? []));
  // Merges and harvests have a row only if they change, or if the request starts at one.
  const all = compared.filter((task, position) => position === 0 || task.after.TimePerEvent || task.isChanged);
  const changed = all.filter((task) => task.isChanged);
  const listed = all.length > MOST_ROWS && changed.length > 0 ? changed : all;

  const headings = ["Task", ...COLUMNS.map(({ label }) => label)];
  const row = (task) =>
    element("tr", {}, element("th", { scope: "row" }, wrapped(task.name)), COLUMNS.map((column) => cell(column, task)));
  const others = all.length - listed.length;
  return [table("resources stacks", headings, listed.map(row)), others > 0 && quiet(`No change in ${counted(others, "other task")}.`)];
}

function coresOfSteps(steps) {
  const cores = Object.entries(steps).map(([name, { Multicore }]) => `${name} ${Multicore.value}`);
  return cores.length > 0 && quiet(`A job gets the cores of its widest step: ${cores.join(", ")}.`);
}

function beforeAndAfter({ before, after }) {
  return [!isNothing(before) && [was(shown(before)), " → "], element("ins", {}, shown(after))];
}

export function isListed({ field }) {
  return field !== FOLLOWS_MEMORY;
}

// Return one change for each that many tasks share, with `where` it applies in words.
function groupedChanges(changes) {
  const listed = changes.filter(isListed);
  const alike = Map.groupBy(listed, ({ field, before, after }) => JSON.stringify([field, before, after]));
  return [...alike.values()].map((group) => {
    const tasks = group.map((change) => change.task).filter(Boolean);
    const names = tasks.length > MOST_TASKS_NAMED ? counted(tasks.length, "task") : tasks.join(", ");
    return { ...group[0], where: names && ` in ${names}` };
  });
}

export function changeList(changes) {
  const line = (change) =>
    element("li", {}, element("b", {}, change.field), element("span", { class: "quiet" }, change.where), " ", beforeAndAfter(change));
  return changes.length > 0 && element("ul", { class: "rows" }, groupedChanges(changes).map(line));
}

// Return the changes as lines of plain text, for a notice.
export function changeLines(changes) {
  const lines = [];
  for (const [request, own] of Map.groupBy(changes, (change) => change.request)) {
    for (const { field, where, before, after } of groupedChanges(own)) {
      const line = `${field}${where}: ${shown(before)} → ${shown(after)}`;
      lines.push(request ? `${request}: ${line}` : line);
    }
  }
  return lines;
}

function titled(title, content) {
  return content && [element("p", { class: "also" }, title), content];
}

// Return the table of one request's tasks, and its other changes. `values` is an item of a dry run's `values`.
export function jobsPreview(values, changes) {
  const isInTable = ({ task, field }) => task && [...IN_TABLE, FOLLOWS_MEMORY].includes(field);
  const others = changes.filter((change) => !isInTable(change) && !IMPLIED.includes(change.field));
  return [taskTable(values, changes), coresOfSteps(values.steps), titled("Other changes", changeList(others))];
}

// Return the team, sites and priority that a new request has, unless the changes show them already.
export function placementPreview(values, changes) {
  const lines = [];
  for (const field of PLACEMENT) {
    const { value, origin } = values.request_wide[field] ?? {};
    if (isNothing(value) || changes.some((change) => change.field === field)) continue;
    const source = element("span", { class: "quiet" }, ` ${origin}`);
    lines.push(element("li", {}, element("b", {}, field), ` ${shown(value)}`, source));
  }
  return titled("Placement", lines.length > 0 && element("ul", { class: "rows" }, lines));
}

export function outcomeRows(rows) {
  const line = ({ request, content }) =>
    element("li", {}, element("p", { class: "name" }, request), element("div", {}, content));
  return element("ul", { class: "rows" }, rows.map(line));
}

// A reply about one request does not name it in its changes.
export function changesByRequest(changes) {
  const byRequest = Map.groupBy(changes, (change) => change.request);
  if (byRequest.size === 0 || byRequest.has(undefined)) return changeList(changes);
  return outcomeRows([...byRequest].map(([request, own]) => ({ request, content: changeList(own) })));
}

export function changesOf(request, changes) {
  return changes.filter((change) => (change.request ?? request) === request);
}

export function refusedLine(label, reason) {
  return [element("span", { class: "badge bad" }, label), ` ${reason}`];
}

export function familyRows(moved, skipped) {
  return outcomeRows([
    ...moved.map(({ request, from, to }) => ({ request, content: beforeAndAfter({ before: from, after: to }) })),
    ...skipped.map(({ request, reason }) => ({ request, content: refusedLine("skipped", afterName(request, reason)) })),
  ]);
}
