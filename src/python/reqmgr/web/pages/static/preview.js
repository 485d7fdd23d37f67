// Draws the `changes` of a dry run: each task before and after, then everything else that would differ.

import { element, wrapped } from "./dom.js";
import { counted, duration, isNothing, number, shown } from "./words.js";

const JOB_SIZES = { events_per_job: "event", lumis_per_job: "lumi", files_per_job: "file", two_files_per_job: "file" };
const IN_TABLE = new Set(["Memory", "Multicore", "TimePerEvent", ...Object.keys(JOB_SIZES)]);
// It follows Memory, so listing it would say everything twice.
const UNLISTED = new Set([...IN_TABLE, "MemoryLimit"]);
const MOST_TASKS_NAMED = 3;
// Past this many tasks, those that stay as they are would push the changed ones out of sight.
const MOST_ROWS = 8;

function jobSize(task) {
  const size = Object.keys(JOB_SIZES).find((name) => task[name]);
  return size && counted(task[size], JOB_SIZES[size]);
}

const COLUMNS = {
  Memory: (task) => task.Memory && `${number(task.Memory)} MB`,
  Cores: (task) => task.Multicore && number(task.Multicore),
  "Per event": (task) => task.TimePerEvent && `${number(task.TimePerEvent)} s`,
  "Job size": jobSize,
  "Job length": (task) => task.events_per_job && task.TimePerEvent && duration(task.events_per_job * task.TimePerEvent),
};

function was(text) {
  return element("del", {}, element("span", { class: "unseen" }, "was "), text);
}

function cell(label, before, after) {
  const content = before === after ? [after ?? "–"] : [before && was(before), element("ins", {}, after ?? "–")];
  return element("td", { "data-label": label }, content);
}

function row(name, before, after) {
  const cells = Object.entries(COLUMNS).map(([label, read]) => {
    const [old, now] = [before ?? after, after].map((task) => read(task) || undefined);
    return cell(label, old, now);
  });
  return element("tr", {}, element("th", { scope: "row" }, wrapped(name)), cells);
}

// `before` is a list of [name, values]. A task that is not in it is new, and has nothing to be compared with.
function taskTable(before, changes) {
  const old = new Map(before);
  const after = new Map(before);
  for (const { task, field, after: value } of changes) {
    if (task && IN_TABLE.has(field)) after.set(task, { ...after.get(task), [field]: value });
  }
  const isChanged = ([name, values]) => values !== old.get(name);
  // Merges and harvests have a row only if they change, or if the request starts at one.
  const all = [...after].filter((task, position) => position === 0 || task[1].TimePerEvent || isChanged(task));
  const rows = all.length > MOST_ROWS && all.some(isChanged) ? all.filter(isChanged) : all;
  if (rows.length === 0) return [];
  const headings = ["Task", ...Object.keys(COLUMNS)].map((label) => element("th", { scope: "col" }, label));
  const table = element(
    "table",
    { class: "resources stacks" },
    element("thead", {}, element("tr", {}, headings)),
    element("tbody", {}, rows.map(([name, values]) => row(name, old.get(name), values))),
  );
  const others = all.length - rows.length;
  return [table, others > 0 && element("p", { class: "quiet" }, `No change in ${counted(others, "other task")}.`)];
}

function beforeAndAfter({ before, after }) {
  return [!isNothing(before) && [was(shown(before)), " → "], element("ins", {}, shown(after))].flat();
}

function taskNames(tasks) {
  return tasks.length > MOST_TASKS_NAMED ? counted(tasks.length, "task") : tasks.join(", ");
}

// The same change in many tasks is one line.
export function changeList(changes) {
  const alike = Map.groupBy(changes, ({ field, before, after }) => JSON.stringify([field, before, after]));
  const lines = [...alike.values()].map((group) => {
    const tasks = group.map((change) => change.task).filter(Boolean);
    const where = tasks.length > 0 && element("span", { class: "quiet" }, ` in ${taskNames(tasks)}`);
    return element("li", {}, element("b", {}, group[0].field), where, " ", beforeAndAfter(group[0]));
  });
  return element("ul", { class: "rows" }, lines);
}

export function planPreview(before, changes) {
  const table = taskTable(before, changes);
  const others = changes.filter(({ task, field }) => !(task && UNLISTED.has(field)));
  if (others.length === 0) return table;
  return [...table, element("p", { class: "also" }, before.length > 0 ? "Other changes" : "Other values"), changeList(others)];
}

export function outcomeRows(rows) {
  const line = ({ request, content }) =>
    element("li", {}, element("p", { class: "name" }, request), element("div", {}, content));
  return element("ul", { class: "rows" }, rows.map(line));
}

export function refusedLine(label, reason) {
  return [element("span", { class: "badge bad" }, label), ` ${reason}`];
}

export function familyRows(moved, skipped) {
  return outcomeRows([
    ...moved.map(({ request, from, to }) => ({ request, content: beforeAndAfter({ before: from, after: to }) })),
    ...skipped.map(({ request, reason }) => ({ request, content: refusedLine("skipped", reason) })),
  ]);
}
