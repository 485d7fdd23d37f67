// Keeps each box showing what the jobs would get, and where that comes from, as the latest dry run has compiled it.

import { initialValue, isEdited, namesIn, siteEdit } from "./fields.js";
import { typed } from "./words.js";

const IN_WORDS = { true: "yes", false: "no" };

// `values` is one item of a dry run's `values`. A control names its parameter in `data-field`, and the tasks or steps
// that it stands for in `data-tasks`.
export function showValueInForce(control, values) {
  const { field, tasks } = control.dataset;
  if (!field) return;
  const found = namesIn(tasks).map((task) => values.steps[task]?.[field] ?? values.tasks[task]?.[field]);
  if (found.length === 0) found.push(values.request_wide[field]);
  const texts = new Set(found.map((each) => typed(each?.value)));
  const origins = new Set(found.map((each) => each?.origin));
  const [text] = texts;
  const [origin] = origins;

  if (texts.size > 1) showInBox(control, "", "differs by task");
  else showInBox(control, text, text);
  const hasOneOrigin = texts.size === 1 && origins.size === 1 && text && !isEdited(control);
  showOrigin(control, hasOneOrigin ? origin : "");
}

export function showOrigin(control, origin) {
  const line = control.parentElement.querySelector(".origin");
  line.textContent = origin;
  line.title = origin; // A narrow box has room for only the start of it.
}

function showInBox(control, text, hint) {
  if ("siteList" in control.dataset) return showSiteList(control, text);
  if (isEdited(control)) return;
  if (control.tagName === "SELECT") return showInSelect(control, text, hint);
  if (control.defaultValue && control.value) setStartingValue(control, text);
  const wouldBeEmptied = "canBeEmptied" in control.dataset && control.defaultValue;
  control.placeholder = wouldBeEmptied ? "" : hint;
}

// Make a text the one that the box starts with, so that it is shown and does not count as an edit.
function setStartingValue(control, text) {
  control.defaultValue = text;
  if (control.value !== text) control.value = text;
}

// Show the whole list as it would be, while the edit stays the same additions and removals.
function showSiteList(control, text) {
  if (control === document.activeElement && control.value !== control.defaultValue) return;
  const { add, remove } = siteEdit(control);
  const sites = text.split(", ").filter(Boolean);
  // The server may spell a site otherwise than it was typed, and then the edit could not be told from the list.
  if (!add.every((site) => sites.includes(site))) return;
  const withoutEdit = [...sites.filter((site) => !add.includes(site)), ...remove];
  control.defaultValue = withoutEdit.join(", ");
  if (control.value !== text) control.value = text;
}

function showInSelect(control, text, hint) {
  if (initialValue(control) === "") {
    if (hint) control.options[0].textContent = `(${IN_WORDS[hint] ?? hint})`;
    return;
  }
  const options = [...control.options];
  if (!options.some((option) => option.value === text)) return;
  for (const option of options) option.defaultSelected = option.value === text;
  control.value = text;
}
