// The dialogs that change all the requests that are ticked on the list.

import { element, quiet } from "./dom.js";
import { changeList, outcomeRows, refusedLine } from "./preview.js";
import { Selection } from "./selection.js";
import { counted, namedProblemText, problemText } from "./words.js";
import { WriteForm } from "./write.js";

let selection;

function reasons(row) {
  return row.errors.map(problemText).join("; ");
}

export class BulkForm extends WriteForm {
  constructor(form) {
    super(form);
    selection ??= new Selection();
  }

  body() {
    return { names: selection.names, set: super.body() };
  }

  hasInput() {
    return Object.keys(super.body()).length > 0;
  }

  preview({ ok, result, changes, left_out }) {
    if (!this.hasInput()) return quiet("Type a value to see what would change.");
    if (!ok) return [];
    const changesOf = Map.groupBy(changes, (change) => change.request);
    const outcome = (row) => {
      if (!row.ok) return refusedLine("refused", reasons(row));
      const unlisted = left_out?.changes > 0 ? "Accepted. There are too many changes to list them all." : "Nothing would change.";
      return changeList(changesOf.get(row.request) ?? []) || unlisted;
    };
    const refusedFirst = result.toSorted((one, other) => one.ok - other.ok);
    const accepted = result.filter((row) => row.ok).length;
    return [
      element("p", {}, element("b", {}, `${accepted} of ${counted(result.length, "request")} would be accepted.`)),
      outcomeRows(refusedFirst.map((row) => ({ request: row.request, content: outcome(row) }))),
    ];
  }

  isWorthSending({ changes }) {
    return changes.length > 0;
  }

  notice(reply) {
    const refused = reply.result.filter((row) => !row.ok);
    const count = `${reply.result.length - refused.length} of ${counted(reply.result.length, "request")}`;
    const heading = this.form.dataset.done.replace(/\.$/, ` ${count}.`);
    const warnings = [...refused.map((row) => `${row.request}: ${reasons(row)}`), ...reply.warnings.map(namedProblemText)];
    return { ...super.notice(reply), heading, details: [], warnings };
  }

  destination() {
    selection.keepOnly([]);
    return super.destination();
  }
}
