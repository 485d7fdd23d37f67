// Runs a form that writes: a dry run after every edit, and the real call when it is submitted.
// The page is never replaced by a refusal, so all that was typed stays.

import { HOME, send } from "./api.js";
import { button, element, message } from "./dom.js";
import { bodyOf, controlFor, edited, markEdited, reveal, showBesideFields } from "./fields.js";
import { leaveNotice } from "./notice.js";
import { counted, problemText } from "./words.js";

const TYPING_PAUSE_MS = 250;
const KEPT_EDITS = `reqmgr-edits ${location.pathname}`;

// A kind of form overrides `preview`, and may override `body`, `dryRun`, `save`, `notice` and `destination`.
export class WriteForm {
  #timer;
  #turn = 0;
  #key;
  #isSaving = false;

  constructor(form) {
    this.form = form;
    this.given = JSON.parse(form.dataset.given ?? "{}");
    form.addEventListener("input", () => this.refresh());
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#save();
    });
  }

  body() {
    return { ...this.given, ...bodyOf(this.form) };
  }

  dryRun() {
    return this.call(this.body(), { dry_run: true });
  }

  save(key) {
    return this.call(this.body(), {}, { "Idempotency-Key": key });
  }

  notice(reply) {
    return [this.form.dataset.done, reply.warnings.map(problemText)];
  }

  destination() {
    return location.href.split("#")[0];
  }

  // A form sends only what a person entered, so none of it may be taken for a copy.
  call(body, options = {}, headers = {}) {
    const { method, url, revision } = this.form.dataset;
    const query = new URLSearchParams({ ...options, exact: true });
    return send(method, `${url}?${query}`, body, { ...headers, ...(revision && { "If-Match": `"${revision}"` }) });
  }

  refresh(pause = TYPING_PAUSE_MS) {
    const turn = this.#nextTurn();
    this.#key = undefined;
    markEdited(this.form);
    this.#timer = setTimeout(async () => {
      const reply = await this.dryRun();
      if (turn === this.#turn) this.show(reply, "This would be refused");
    }, pause);
  }

  // What was typed before the page was loaded again for a newer revision.
  restoreEdits() {
    for (const [name, value] of JSON.parse(sessionStorage.getItem(KEPT_EDITS)) ?? []) {
      const control = this.form.elements[name];
      if (!control) continue;
      control.value = value;
      reveal(control);
    }
    sessionStorage.removeItem(KEPT_EDITS);
  }

  show(reply, refusalHeading) {
    const messages = [
      reply.errors.length > 0 && this.#refusal(reply, refusalHeading),
      reply.needed?.length > 0 && message("info", "Still needed", reply.needed.map((each) => this.#linked(each))),
      reply.warnings.length > 0 &&
        message("warning", counted(reply.warnings.length, "warning"), reply.warnings.map((each) => this.#linked(each))),
    ];
    showBesideFields(this.form, reply.errors);
    this.form.querySelector("[data-problems]").replaceChildren(...messages.filter(Boolean));
    this.form.querySelector("[data-preview]").replaceChildren(...this.preview(reply).flat().filter(Boolean));
    this.form.setAttribute("aria-busy", "false");
  }

  // Replies to earlier edits may arrive late, and are dropped.
  #nextTurn() {
    clearTimeout(this.#timer);
    this.form.setAttribute("aria-busy", "true");
    return ++this.#turn;
  }

  async #save() {
    if (this.#isSaving) return;
    this.#isSaving = true;
    this.#nextTurn();
    // The key stays until the next edit, so trying again after a lost reply makes nothing twice.
    this.#key ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
    const reply = await this.save(this.#key);
    this.#isSaving = false;
    if (reply.ok) {
      leaveNotice(...this.notice(reply));
      location.assign(this.destination(reply));
      return;
    }
    const isUnclear = !reply.status || reply.errors[0]?.code === "outcome-unknown";
    this.show(reply, isUnclear ? "No answer. It may have been saved; sending it again is safe" : "Refused. Nothing has changed");
    (this.form.querySelector("[aria-invalid]") ?? this.form.querySelector("[data-problems]")).focus();
  }

  #refusal(reply, heading) {
    if (reply.status === 412) {
      const reload = button("Load the new revision and keep my edits", () => this.#reloadKeepingEdits());
      return message("bad", "Conflict: someone has changed this request", [reply.errors[0].message], reload);
    }
    if (reply.status === 401) {
      const signIn = element("a", { class: "button", href: `${HOME}/`, target: "_blank" }, "Sign in in a new tab");
      return message("bad", "You are signed out", ["Sign in, then send this form again."], signIn);
    }
    return message("bad", heading, reply.errors.map((error) => this.#linked(error)));
  }

  #linked(problem) {
    const control = controlFor(this.form, problem.field);
    if (!control) return [problem.request && `${problem.request}: `, problemText(problem)];
    const link = element("a", { href: `#${control.id}` }, problem.field);
    link.addEventListener("click", (event) => {
      event.preventDefault();
      reveal(control);
      control.focus();
    });
    return [link, `: ${problem.message}`];
  }

  #reloadKeepingEdits() {
    sessionStorage.setItem(KEPT_EDITS, JSON.stringify(edited(this.form).map(({ name, value }) => [name, value])));
    location.reload();
  }
}
