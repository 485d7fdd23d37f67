// The list: selecting requests, and changing all of those at once.

import { element } from "./dom.js";
import { changeList, outcomeRows, refusedLine } from "./preview.js";
import { counted, problemText } from "./words.js";
import { WriteForm } from "./write.js";

const boxes = [...document.querySelectorAll("[data-select]")];
const allBox = document.querySelector("[data-select-all]");

function selected() {
  return boxes.filter((box) => box.checked).map((box) => box.value);
}

function reasons(row) {
  return row.errors.map(problemText).join("; ");
}

class BulkForm extends WriteForm {
  body() {
    return { names: selected(), set: super.body() };
  }

  async dryRun() {
    const isBlank = Object.keys(this.body().set).length === 0;
    return isBlank ? { ok: false, errors: [], warnings: [] } : super.dryRun();
  }

  preview({ ok, result, changes }) {
    if (!ok) return [];
    // A reply about one request does not name it in its changes.
    const changesOf = (request) => changes.filter((change) => (change.request ?? request) === request);
    const outcome = (row) => {
      if (!row.ok) return refusedLine("refused", reasons(row));
      return changesOf(row.request).length > 0 ? changeList(changesOf(row.request)) : "Nothing would change.";
    };
    const refusedFirst = result.toSorted((one, other) => one.ok - other.ok);
    const accepted = result.filter((row) => row.ok).length;
    return [
      element("p", {}, element("b", {}, `${accepted} of ${counted(result.length, "request")} would be accepted.`)),
      outcomeRows(refusedFirst.map((row) => ({ request: row.request, content: outcome(row) }))),
    ];
  }

  notice(reply) {
    const [done, warnings] = super.notice(reply);
    const refused = reply.result.filter((row) => !row.ok);
    const count = `${reply.result.length - refused.length} of ${counted(reply.result.length, "request")}`;
    return [`${done.slice(0, -1)} ${count}.`, [...refused.map((row) => `${row.request}: ${reasons(row)}`), ...warnings]];
  }
}

function showSelection() {
  const count = selected().length;
  allBox.checked = count === boxes.length;
  allBox.indeterminate = count > 0 && count < boxes.length;
  document.querySelector("[data-selection]").hidden = count === 0;
  document.querySelector("[data-selected-count]").textContent = `${count} selected`;
}

for (const form of document.querySelectorAll('[data-write="bulk"]')) new BulkForm(form);
for (const box of boxes) box.addEventListener("change", showSelection);
allBox?.addEventListener("change", () => {
  for (const box of boxes) box.checked = allBox.checked;
  showSelection();
});

// Empty filters stay out of the address.
document.querySelector(".filters").addEventListener("formdata", ({ formData }) => {
  for (const name of new Set(formData.keys())) {
    if (formData.getAll(name).every((value) => !value.trim())) formData.delete(name);
  }
});
