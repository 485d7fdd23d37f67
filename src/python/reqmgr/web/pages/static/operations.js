// These dialogs change no request, so their previews come from the rows of the reply: holds, releases and policies.

import { element, quiet } from "./dom.js";
import { counted, number } from "./words.js";
import { WriteForm } from "./write.js";

const MOST_ACTS_LISTED = 100;

export class HoldForm extends WriteForm {
  hasInput() {
    return super.hasInput() && Boolean(this.form.elements.reason.value.trim());
  }

  preview({ ok, result }) {
    if (!this.hasInput()) return quiet("Nothing fails, and no request is changed. Fill this in to see what it concerns.");
    if (!ok) return [];
    const [{ kind, name, requests }] = result;
    const effect = kind === "site" ? `No new job starts at ${name}.` : `No new job of the ${kind} ${name} starts.`;
    return element("p", {}, `${effect} This concerns ${counted(requests, "unfinished request")}.`);
  }

  static notice(reply, data) {
    const [{ kind, name }] = reply.result;
    return { ...super.notice(reply, data), heading: `The ${kind} ${name} is held.` };
  }
}

export class ReleaseForm extends WriteForm {
  preview({ ok, result }) {
    if (!ok) return [];
    const [{ who, reason }] = result;
    return element("p", {}, `${who} put this hold, with the reason: `, element("b", {}, reason));
  }

  static notice(reply, data) {
    const [{ kind, name }] = reply.result;
    return { ...super.notice(reply, data), heading: `The ${kind} ${name} is released.` };
  }
}

export class PolicyForm extends WriteForm {
  preview({ ok, result }) {
    if (!ok) return [];
    const [{ acts, unexamined }] = result;
    const due = acts.filter(({ obstacle }) => !obstacle);
    const heading = due.length > 0 ? `The policy would then take ${counted(due.length, "step")} at once.` : "The policy would then have nothing to do for now.";
    const rows = [...due, ...acts.filter(({ obstacle }) => obstacle)].slice(0, MOST_ACTS_LISTED).map(actRow);
    const rest = unexamined > 0 && quiet(`This leaves out ${number(unexamined)} of the families.`);
    return [element("p", {}, heading), rows.length > 0 && element("ul", { class: "rows" }, rows), rest];
  }

  static notice(reply, data) {
    return { ...super.notice(reply, data), heading: data.done };
  }
}

function actRow({ request, act, reason, obstacle }) {
  const badge = element("span", { class: `badge ${obstacle ? "ended" : "live"}` }, act.replace("_", " "));
  const why = obstacle ? `Not now: ${obstacle}` : reason;
  return element("li", {}, badge, " ", element("span", { class: "name" }, request), quiet(why));
}
