// A family's recovery: which tasks, any values of the caller's own, and one call that makes all the resubmissions.
// Each task has an `.offer`, with a tick and boxes.

import { requestUrl } from "./api.js";
import { element, fill, quiet } from "./dom.js";
import { controls } from "./fields.js";
import { showOrigin, showValueInForce } from "./hints.js";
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
    return { ...reply, warnings: reply.warnings.filter((warning) => !this.#isShownInOffer(warning)) };
  }

  preview({ ok, result, declined = [], changes, values }) {
    if (!this.hasInput()) return quiet("No task is chosen.");
    if (!ok) return [];
    for (const tick of this.#ticks.filter((each) => each.checked)) {
      const isOfTask = ({ task }) => task === tick.value;
      showOffer(tick.closest(".offer"), result.filter(isOfTask), declined.filter(isOfTask), values);
    }
    if (result.length === 0) return quiet("Nothing would be resubmitted.");
    return result.map((row) => {
      const own = changesOf(row.request, changes).filter(({ field }) => field !== "RequestString");
      if (!row.created) return [existingHeading(row, own), changeList(own)];
      const inForce = values.find(({ request }) => request === row.request);
      const heading = element("p", { class: "plan" }, `The resubmission of ${row.task} will be `, element("b", {}, row.status), ".");
      return [heading, jobsPreview(inForce, own), placementPreview(inForce, own)];
    });
  }

  isWorthSending({ result, changes }) {
    return changes.length > 0 || result.some((row) => row.created);
  }

  static notice(reply, data) {
    const rows = rowsActedOn(reply);
    const heading = `Recovered ${counted(rows.length, "task")}.`;
    const details = rows.map(({ task, request, status }) => `${task}: ${request} is ${status}`);
    return { ...super.notice(reply, data), heading, details, writeId: undefined };
  }

  static destination(reply, data) {
    const rows = rowsActedOn(reply);
    return rows.length === 1 ? requestUrl(rows[0].request) : super.destination(reply, data);
  }

  // A decline that was known when the page was made stands in its task's offer already.
  #isShownInOffer({ code, field, message }) {
    const offer = this.#ticks.find((tick) => tick.value === field)?.closest(".offer");
    if (code !== "declined" || !offer) return false;
    return [...offer.querySelectorAll("[data-decline]")].some((reason) => message.endsWith(reason.textContent));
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
}

// Attempts go on arriving and the proposal follows them, so all that an offer shows follows the latest dry run.
// A task has several rows if its work stopped in several members of the family.
function showOffer(offer, rows, declined, values) {
  const toBeMade = rows.filter((row) => row.created);
  const failedJobs = [...rows, ...declined].reduce((sum, row) => sum + row.failed_jobs, 0);
  offer.querySelector("[data-failed-jobs]").textContent = failedJobs > 0 ? counted(failedJobs, "failed job") : "";
  const reasons = [...toBeMade, ...declined].flatMap((row) => row.reasons);
  fill(offer.querySelector("[data-reasons]"), reasons.map(reasonItem));

  for (const control of controls(offer)) {
    const hints = new Set(toBeMade.map((row) => showHint(control, row, values)));
    if (hints.size === 1) continue;
    control.placeholder = hints.size > 1 ? "differs" : "";
    showOrigin(control, "");
  }
}

// Show in an empty box what one resubmission's jobs would get, and return that text.
function showHint(control, row, values) {
  const [field, task] = control.name.split(".");
  // A SplitFactor is no value of a task, so its hint comes from the proposal.
  if (field === "SplitFactor") control.placeholder = typed(row.fields[field]?.[task] ?? 1);
  showValueInForce(control, values.find(({ request }) => request === row.request));
  return control.placeholder;
}

function reasonItem({ field, after, message }) {
  return element("li", {}, field && element("b", {}, `${field} ${typed(after)}: `), `${message}.`);
}

function existingHeading({ request, task, status }, changes) {
  const verb = changes.length > 0 ? "will be" : "is";
  return element("p", { class: "plan" }, `${request} already recovers ${task}, and ${verb} `, element("b", {}, status), ".");
}

function rowsActedOn({ result, changes }) {
  return result.filter((row) => row.created || changesOf(row.request, changes).length > 0);
}
