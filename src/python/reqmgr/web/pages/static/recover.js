// A family's recovery: which tasks, any values of the caller's own, and one call that makes all the resubmissions.
// Each task may have an `.offer` with a tick and boxes. A dialog without any recovers all that is missing.

import { requestUrl } from "./api.js";
import { element, quiet } from "./dom.js";
import { controls } from "./fields.js";
import { showValueInForce } from "./hints.js";
import { changeList, changesOf, jobsPreview, placementPreview } from "./preview.js";
import { counted, typed } from "./words.js";
import { WriteForm } from "./write.js";

export class RecoverForm extends WriteForm {
  #ticks = [...this.form.querySelectorAll("[data-task]")];

  constructor(form) {
    super(form);
    this.#leaveOutUntickedOffers();
    // This listener captures, so that an offer is left out before the controller reads the form.
    form.addEventListener("input", () => this.#leaveOutUntickedOffers(), { capture: true });
  }

  body() {
    const body = super.body();
    if (this.#ticks.length > 0) body.tasks = this.#chosenTasks();
    const forced = [...this.form.querySelectorAll(".offer:not([data-left-out]) [data-force]:checked")];
    if (forced.length > 0) body.force_tasks = forced.map((box) => box.closest(".offer").querySelector("[data-task]").value);
    return body;
  }

  // To the API, an empty list of tasks would mean all of them.
  hasInput() {
    return this.#ticks.length === 0 || this.#chosenTasks().length > 0;
  }

  async dryRun() {
    const reply = await this.call(this.body(), { dry_run: true, explain: true });
    // A resubmission that is yet to be made has no name that would mean anything to the reader.
    const unmade = new Map(reply.result.filter((row) => row.created).map((row) => [row.request, row.task]));
    for (const warning of reply.warnings) {
      if (unmade.has(warning.request)) warning.request = `The resubmission of ${unmade.get(warning.request)}`;
    }
    return reply;
  }

  preview({ ok, result, changes, values }) {
    if (!this.hasInput()) return quiet("No task is chosen.");
    if (!ok) return [];
    if (result.length === 0) return quiet("Nothing would be resubmitted.");
    return result.map((row) => {
      const own = changesOf(row.request, changes).filter(({ field }) => field !== "RequestString");
      if (!row.created) return [existingHeading(row), changeList(own)];
      const inForce = values.find(({ request }) => request === row.request);
      this.#showProposal(row, inForce);
      const heading = element("p", { class: "plan" }, `The resubmission of ${row.task} will be `, element("b", {}, row.status), ".");
      return [heading, jobsPreview(inForce, own), placementPreview(inForce, own)];
    });
  }

  isWorthSending({ result, changes }) {
    return changes.length > 0 || result.some((row) => row.created);
  }

  notice(reply) {
    const rows = rowsActedOn(reply);
    const heading = `Recovered ${counted(rows.length, "task")}.`;
    const details = rows.map(({ task, request, status }) => `${task}: ${request} is ${status}`);
    return { ...super.notice(reply), heading, details, writeId: undefined };
  }

  destination(reply) {
    const rows = rowsActedOn(reply);
    return rows.length === 1 && !this.dialog ? requestUrl(rows[0].request) : super.destination();
  }

  #chosenTasks() {
    return this.#ticks.filter((tick) => tick.checked).map((tick) => tick.value);
  }

  #leaveOutUntickedOffers() {
    for (const tick of this.#ticks) {
      const offer = tick.closest(".offer");
      offer.toggleAttribute("data-left-out", !tick.checked);
      for (const control of controls(offer)) control.disabled = !tick.checked;
    }
  }

  // Attempts go on arriving and the proposal follows them, so the hints in the boxes follow it too.
  #showProposal(row, inForce) {
    const offer = this.#ticks.find((tick) => tick.value === row.task)?.closest(".offer");
    if (!offer) return;
    for (const control of controls(offer)) {
      const [field, task] = control.name.split(".");
      // A SplitFactor is no value of a task, so its hint comes from the proposal.
      control.placeholder = typed(row.fields[field]?.[task]);
      showValueInForce(control, inForce);
    }
  }
}

function existingHeading({ request, task, status }) {
  return element("p", { class: "plan" }, `${request} already recovers ${task}, and will be `, element("b", {}, status), ".");
}

function rowsActedOn({ result, changes }) {
  return result.filter((row) => row.created || changesOf(row.request, changes).length > 0);
}
