// The form that assigns, edits, clones or resubmits a request.

import { requestUrl } from "./api.js";
import { quiet } from "./dom.js";
import { controls, namesIn } from "./fields.js";
import { showValueInForce } from "./hints.js";
import { isStillNeeded } from "./messages.js";
import { jobsPreview, placementPreview } from "./preview.js";
import { WriteForm } from "./write.js";

// An assignment is refused until it has these. With stand-ins, the rest of it can be previewed meanwhile.
const STAND_INS = { Team: "team", SiteWhitelist: "T2_XX_Site" };

export class RequestForm extends WriteForm {
  constructor(form) {
    super(form);
    this.#showSizesOfAlgorithms();
    // This listener captures, so that a box is hidden before the controller reads the form.
    form.addEventListener("input", () => this.#showSizesOfAlgorithms(), { capture: true });
  }

  async dryRun() {
    const options = { dry_run: true, explain: true };
    const body = this.body();
    const reply = await this.call(body, options);
    const needed = reply.errors.filter((error) => error.field in STAND_INS && isStillNeeded(this.form, error));
    if (needed.length === 0) return reply;
    const fields = needed.map((error) => error.field);
    const standIns = Object.fromEntries(fields.map((field) => [field, STAND_INS[field]]));
    const rehearsed = await this.call({ ...body, ...standIns }, options);
    const errors = [...needed, ...rehearsed.errors.filter((error) => !fields.includes(error.field))];
    return { ...without(fields, rehearsed), ok: false, errors };
  }

  preview({ values: [values] = [], changes }) {
    if (!values) return quiet("What the jobs will get shows here once nothing is refused.");
    for (const control of controls(this.form)) showValueInForce(control, values);
    this.#showSizesOfAlgorithms();
    return [
      !makesRequest(this.form.dataset) && changes.length === 0 && quiet("Nothing would change yet."),
      jobsPreview(values, changes),
      this.form.dataset.write !== "edit" && placementPreview(values, changes),
    ];
  }

  isWorthSending() {
    return this.form.dataset.write !== "edit" || this.hasEdits();
  }

  static notice(reply, data) {
    const notice = super.notice(reply, data);
    return makesRequest(data) ? { ...notice, heading: data.done, details: [], writeId: undefined } : notice;
  }

  static destination(reply, data) {
    return requestUrl(makesRequest(data) ? reply.result[0].request : data.request);
  }

  #showSizesOfAlgorithms() {
    for (const splitting of this.form.querySelectorAll("[data-splitting]")) {
      const algorithm = splitting.querySelector("select").value;
      for (const size of splitting.querySelectorAll("[data-algorithms]")) {
        size.hidden = !namesIn(size.dataset.algorithms).includes(algorithm);
      }
    }
  }
}

function makesRequest({ method }) {
  return method === "POST";
}

// Return a reply without these fields, so that no stand-in is ever shown.
function without(fields, reply) {
  for (const values of reply.values ?? []) {
    for (const field of fields) delete values.request_wide[field];
  }
  const isShown = ({ field }) => !fields.includes(field);
  return { ...reply, changes: reply.changes.filter(isShown), warnings: reply.warnings.filter(isShown) };
}
