// The form that assigns, edits, clones or resubmits a request.

import { requestUrl } from "./api.js";
import { element } from "./dom.js";
import { edited } from "./fields.js";
import { planPreview } from "./preview.js";
import { WriteForm } from "./write.js";

class RequestForm extends WriteForm {
  // Until a team and sites are given an assignment is refused, but the edits alone can already be previewed.
  async dryRun() {
    const reply = await super.dryRun();
    const typed = edited(this.form).map((control) => control.name);
    const needed = reply.errors.filter(({ code, field }) => code === "required" && !typed.includes(field));
    const { RequestStatus, ...edits } = this.body();
    if (!RequestStatus || needed.length === 0) return reply;
    const unassigned = await this.call(edits, { dry_run: true });
    const reported = new Set(unassigned.errors.map((error) => error.field));
    const errors = reply.errors.filter((error) => !needed.includes(error) || reported.has(error.field));
    return { ...unassigned, errors, needed: needed.filter((error) => !reported.has(error.field)) };
  }

  preview({ ok, changes = [] }) {
    const isIdle = ok && changes.length === 0 && this.form.dataset.method === "PUT" && !this.given.RequestStatus;
    const news = changes.filter(({ field }) => !["OriginalRequestName", "InitialTaskPath"].includes(field));
    return [
      isIdle && element("p", { class: "quiet" }, "Nothing would change yet."),
      !ok && element("p", { class: "quiet" }, "Without your edits, when this page was loaded:"),
      planPreview(JSON.parse(this.form.dataset.before), news),
    ];
  }

  notice(reply) {
    const isIdle = this.form.dataset.method === "PUT" && reply.changes.length === 0;
    const [heading, warnings] = super.notice(reply);
    return [isIdle ? "No value has changed." : heading, warnings];
  }

  destination(reply) {
    return requestUrl(this.form.dataset.method === "PUT" ? this.form.dataset.request : reply.result[0].request);
  }
}

function showSizesOfAlgorithm(splitting) {
  const algorithm = splitting.querySelector("select").value;
  for (const size of splitting.querySelectorAll("[data-algorithms]")) {
    size.hidden = !size.dataset.algorithms.split(" ").includes(algorithm);
  }
}

const form = new RequestForm(document.querySelector('[data-write="request"]'));
form.restoreEdits();
for (const splitting of document.querySelectorAll("[data-splitting]")) {
  showSizesOfAlgorithm(splitting);
  splitting.addEventListener("input", () => showSizesOfAlgorithm(splitting));
}
form.refresh(0);
