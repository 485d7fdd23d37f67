// The proposed recovery: which tasks, any values of the caller's own, and one call that makes them all.

import { requestUrl } from "./api.js";
import { element } from "./dom.js";
import { changeList, planPreview } from "./preview.js";
import { counted } from "./words.js";
import { WriteForm } from "./write.js";

// The resubmission's own heading says these.
const UNSAID = ["OriginalRequestName", "InitialTaskPath", "RequestString", "RequestStatus"];

const proposalsIn = (reply) => JSON.stringify(reply.result.map(({ task, fields }) => [task, fields]));

class RecoverForm extends WriteForm {
  #previewed;

  get boxes() {
    return [...this.form.querySelectorAll("[data-task]")];
  }

  body() {
    const tasks = this.boxes.filter((box) => box.checked).map((box) => box.value);
    const force = this.form.querySelector("[data-force]")?.checked;
    return { ...super.body(), tasks, ...(force && { force }) };
  }

  // To the API, an empty list of tasks would mean all of them.
  async call(body, ...options) {
    if (body.tasks.length > 0) return super.call(body, ...options);
    return { ok: false, status: 400, errors: [{ field: "", message: "no task is chosen" }], warnings: [] };
  }

  // Attempts go on arriving without changing the request's revision, and a proposal follows them.
  async save(key) {
    const body = JSON.stringify(this.body());
    if (this.#previewed?.body !== body) return super.save(key);
    const now = await this.dryRun();
    if (!now.ok || proposalsIn(now) === this.#previewed.proposals) return super.save(key);
    const message = "more jobs have been reported, and the proposal has changed; check it, then send it again";
    return { ...now, ok: false, status: 409, errors: [{ field: "", message }] };
  }

  preview({ result, changes }) {
    if (!result) return [];
    this.#previewed = { body: JSON.stringify(this.body()), proposals: proposalsIn({ result }) };
    if (result.length === 0) return [element("p", { class: "quiet" }, "Nothing would be resubmitted.")];
    return result.flatMap(({ request, task, status, created }) => {
      const own = changes.filter((change) => (change.request ?? request) === request && !UNSAID.includes(change.field));
      const before = JSON.parse(this.boxes.find((box) => box.value === task).dataset.before);
      const heading = element("p", { class: "plan" }, `The resubmission of ${task} will be `, element("b", {}, status), ".");
      return [heading, created ? planPreview(before, own) : changeList(own)];
    });
  }

  notice(reply) {
    const [, warnings] = super.notice(reply);
    const count = reply.result.length;
    return [count > 0 ? `Recovered ${counted(count, "task")}.` : "Nothing was resubmitted.", warnings];
  }

  destination(reply) {
    return reply.result.length === 1 ? requestUrl(reply.result[0].request) : super.destination();
  }
}

for (const form of document.querySelectorAll('[data-write="recover"]')) {
  const recovery = new RecoverForm(form);
  recovery.restoreEdits();
  recovery.refresh(0);
}
