// The controller of every form and dialog that writes.
//
// Each edit is followed by a dry run. The button is live only while the preview on screen is of the present input, and
// it sends that preview's plan, so the server does just what was shown or nothing. The page is never replaced by a
// refusal, so all that was typed stays.

import { replyWith, send } from "./api.js";
import { whoChangedWhat } from "./conflict.js";
import { fill } from "./dom.js";
import { bodyOf, edited, hasWholeUrl, markEdited, noteTyping, showBesideFields, urlOf } from "./fields.js";
import { changedTicks, keepEdits } from "./kept_edits.js";
import { conflictMessage, isStillNeeded, noAnswerMessage, previewMessages, refusalMessage } from "./messages.js";
import { leaveNotice } from "./notice.js";
import { changeLines, changesByRequest, familyRows } from "./preview.js";
import { counted, namedProblemText } from "./words.js";

const TYPING_PAUSE_MS = 250;
// The server looks for an earlier call with the same key before it gives these, so they prove that none was stored.
const FINAL_REFUSALS = [400, 404, 409, 412];

export class WriteForm {
  static all = [];
  static #isLeavingAfterWrite = false;

  #timer;
  #turn = 0; // This rises with each edit, so that the late reply to an earlier one is dropped.
  #previewed; // The call and the reply of the preview on screen, if that may be sent.
  #unconfirmed; // The write that has been sent, until the server has said what became of it.
  #isSaving = false;
  #frozen = [];

  constructor(form) {
    this.form = form;
    this.dialog = form.closest("dialog");
    this.button = form.querySelector("[data-send]");
    this.verb = this.button.textContent;
    WriteForm.all.push(this);
    form.addEventListener("input", (event) => {
      noteTyping(event.target);
      this.#fill("outcome");
      this.refresh();
    });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#press();
    });
    form.querySelector("[data-cancel]")?.addEventListener("click", (event) => this.#cancel(event));
    this.dialog?.addEventListener("cancel", (event) => this.#cancel(event));
  }

  // A kind of form may override the members from here to `destination`.

  get given() {
    return JSON.parse(this.form.dataset.given);
  }

  body() {
    return { ...this.given, ...bodyOf(this.form) };
  }

  hasEdits() {
    return edited(this.form).length + changedTicks(this.form).length > 0;
  }

  // Return false while there is too little input for a dry run to make sense.
  hasInput() {
    return hasWholeUrl(this.form);
  }

  dryRun() {
    return this.call(this.body(), { dry_run: true });
  }

  // Return the elements that show a dry run. It may have been refused.
  preview({ changes, moved, skipped }) {
    return moved ? familyRows(moved, skipped) : changesByRequest(changes);
  }

  isWorthSending() {
    return true;
  }

  // Return what the next page says of the write.
  notice({ changes, warnings, moved = [], skipped = [], write_id }) {
    const { done } = this.form.dataset;
    const movesOthers = moved.length > 1;
    const changesStatus = changes.some(({ field }) => field === "RequestStatus");
    const skips = skipped.map(({ request, reason }) => `${request} was skipped: ${reason}`);
    const notice = { heading: done, details: [], warnings: [...warnings.map(namedProblemText), ...skips] };
    if (movesOthers) {
      notice.heading = `${done} This moved ${counted(moved.length, "request")}.`;
      notice.details = moved.map(({ request, to }) => `${request} is ${to}`);
    } else if (changes.length > 0 && !changesStatus) {
      notice.details = changeLines(changes);
      notice.writeId = write_id;
    }
    return notice;
  }

  destination() {
    return location.pathname + location.search;
  }

  // A form sends only what a person entered, so none of it may be taken for a script's copy.
  call(body, options, headers) {
    const query = new URLSearchParams({ ...options, exact: true });
    return send(this.form.dataset.method, `${urlOf(this.form)}?${query}`, asText(body), headers);
  }

  // Open the dialog. One dialog may serve many buttons, each of which gives its own address, heading or values.
  open({ url, given, request, heading }) {
    this.dialog.showModal();
    if (this.#unconfirmed) return;
    if (url && url !== this.form.dataset.url) this.form.reset();
    for (const [name, value] of Object.entries({ url, given, request })) {
      if (value !== undefined) this.form.dataset[name] = value;
    }
    if (heading) this.form.querySelector("h2").textContent = heading;
    for (const part of ["outcome", "problems", "preview"]) this.#fill(part);
    this.refresh(0);
  }

  refresh(pause = TYPING_PAUSE_MS) {
    if (this.#unconfirmed) return;
    this.#dropPreview();
    this.#timer = setTimeout(() => this.#previewNow(), pause);
  }

  // Show a reply in place of the preview, and let the button send it if it can be sent.
  show(reply) {
    this.#dropPreview();
    showBesideFields(this.form, reply.errors.filter((error) => !isStillNeeded(this.form, error)));
    this.#fill("problems", previewMessages(this.form, reply, () => this.refresh(0)));
    this.#fill("preview", this.preview(reply));
    markEdited(this.form);
    this.form.setAttribute("aria-busy", "false");
    if (reply.ok && this.isWorthSending(reply)) {
      this.#previewed = { body: asText(this.body()), reply };
      this.#setButton(this.verb, true);
    }
  }

  static wouldLoseSomething() {
    if (WriteForm.#isLeavingAfterWrite) return false;
    return WriteForm.all.some((each) => each.#unconfirmed || (each.#isOnScreen() && each.hasEdits()));
  }

  #isOnScreen() {
    return !this.dialog || this.dialog.open;
  }

  #dropPreview() {
    clearTimeout(this.#timer);
    this.#turn += 1;
    this.#previewed = undefined;
    this.#setButton(this.verb, false);
    this.form.setAttribute("aria-busy", "true");
    markEdited(this.form);
  }

  async #previewNow(beforeShowing) {
    const turn = this.#turn;
    const reply = this.hasInput() ? await this.dryRun() : replyWith({});
    await beforeShowing?.(reply);
    if (turn === this.#turn) this.show(reply);
  }

  #press() {
    if (this.#isSaving) return;
    if (this.#unconfirmed) {
      this.#save({ isRepeat: true });
    } else if (this.#previewed?.body === asText(this.body())) {
      const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
      this.#unconfirmed = { ...this.#previewed, key };
      this.#save({ isRepeat: false });
    } else {
      // Pressing a button that is not live leads to the reason, or hurries the preview.
      this.form.querySelector("[aria-invalid]")?.focus();
      this.refresh(0);
    }
  }

  async #save({ isRepeat }) {
    const { body, reply: previewed, key } = this.#unconfirmed;
    this.#setSaving(true);
    const reply = await this.call(body, { plan: previewed.plan }, { "Idempotency-Key": key });
    if (reply.ok) return this.#leave(reply);
    this.#setSaving(false);
    if (mayHaveBeenStored(reply, isRepeat)) {
      // The boxes stay frozen, so that the only call that can follow is this very one.
      this.#fill("outcome", noAnswerMessage(), reply.status === 401 && refusalMessage(reply));
      this.#setButton("Send it again", true);
      return;
    }
    this.#unconfirmed = undefined;
    this.#unfreeze();
    this.#dropPreview();
    await this.#previewNow((now) => this.#explainRefusal(reply, previewed, now));
    this.form.querySelector("[data-outcome]").focus();
  }

  async #explainRefusal(refusal, previewed, now) {
    if (refusal.status !== 412) return this.#fill("outcome", refusalMessage(refusal));
    const { request, loadedAt } = this.form.dataset;
    this.#fill("outcome", conflictMessage(await whoChangedWhat(request, previewed, now, Number(loadedAt))));
  }

  #leave(reply) {
    leaveNotice(this.notice(reply));
    keepEdits(WriteForm.all.filter((each) => each !== this && each.#isOnScreen()).map((each) => each.form));
    WriteForm.#isLeavingAfterWrite = true;
    // The form leaves the history, so that Back cannot offer the same write again.
    location.replace(this.destination(reply));
  }

  // A write that is under way cannot be called back, so nothing pretends to cancel it.
  #cancel(event) {
    if (this.#isSaving) event.preventDefault();
    else this.dialog?.close();
  }

  #setSaving(isSaving) {
    this.#isSaving = isSaving;
    this.form.querySelector("[data-cancel]")?.setAttribute("aria-disabled", isSaving);
    this.form.querySelector("[data-progress]").textContent = isSaving ? "Saving…" : "";
    if (!isSaving) return;
    this.#fill("outcome");
    this.#setButton(this.verb, false);
    this.button.focus();
    this.#freeze();
  }

  #freeze() {
    const enabled = this.form.querySelectorAll(":is(input, select, textarea):enabled");
    for (const control of enabled) control.disabled = true;
    this.#frozen.push(...enabled);
  }

  #unfreeze() {
    for (const control of this.#frozen.splice(0)) control.disabled = false;
  }

  // With aria-disabled the button stays in the order of the Tab key while previews come and go.
  #setButton(label, isLive) {
    this.button.textContent = label;
    this.button.setAttribute("aria-disabled", !isLive);
  }

  #fill(part, ...content) {
    fill(this.form.querySelector(`[data-${part}]`), content);
  }
}

function asText(body) {
  return typeof body === "string" ? body : JSON.stringify(body);
}

function mayHaveBeenStored({ status, errors }, isRepeat) {
  if (isRepeat) return !FINAL_REFUSALS.includes(status);
  if (status === 503) return errors.some((error) => error.code === "outcome-unknown");
  return status === 0 || status >= 500;
}
