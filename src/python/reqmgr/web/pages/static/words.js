// How values read in a preview. words.py writes them in the same way on the rest of a page.

// A page fills in these parts of a call itself, so their names would mean nothing to its reader.
const UNSEEN_FIELDS = ["RequestStatus", "names", "set", "plan", "write_id", "tasks", "force_tasks"];

export function number(value) {
  return value.toLocaleString("en-US", { maximumFractionDigits: 6 });
}

export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function duration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  return `${number(Math.round(seconds / 360) / 10)} h`;
}

export function isNothing(value) {
  return value === null || value === undefined || value.length === 0;
}

export function shown(value) {
  if (isNothing(value)) return "none";
  // In a list, commas between thousands could not be told from those between the items.
  if (Array.isArray(value)) return value.map(typed).join(", ");
  if (typeof value === "number") return number(value);
  return typeof value === "string" ? value : JSON.stringify(value);
}

export function problemText({ field, message }) {
  return field && !UNSEEN_FIELDS.includes(field) ? `${field}: ${message}` : message;
}

// Return a problem's text, after the name of its request if the reply is about several.
export function namedProblemText(problem) {
  const text = problemText(problem);
  return problem.request && !text.startsWith(`${problem.request} `) ? `${problem.request}: ${text}` : text;
}

// Return a reason as it reads after its request's name, which it then need not repeat.
export function afterName(request, reason) {
  return reason.replace(`${request} is `, "it is ");
}

// Return a value as someone would type it into a box.
export function typed(value) {
  if (isNothing(value)) return "";
  if (Array.isArray(value)) return value.map(typed).join(", ");
  const text = typeof value === "string" ? value : JSON.stringify(value);
  // ReqMgr2 spells "no GPU parameters" as the text null.
  return ["null", "{}"].includes(text) ? "" : text;
}
