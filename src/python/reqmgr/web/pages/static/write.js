// The controller of every form and dialog that writes.
//
// Each edit is followed by a dry run. The button is live only while the preview on screen is of the present input, and
// it sends that preview's plan, so the server does just what was shown or nothing. The page is never replaced by a
// refusal, so all that was typed stays.

import { replyWith, send } from "./api.js";
import { whoChangedWhat } from "./conflict.js";
import { fill, quiet } from "./dom.js";
import { bodyOf, edited, hasWholeUrl, markEdited, noteTyping, showBesideFields, urlOf } from "./fields.js";
import { changedTicks, keepEdits } from "./kept_edits.js";
import { isAboutMany, noticeOfMany, previewOfMany, summaryLines } from "./many.js";
import { conflictMessage, isStillNeeded, noAnswerMessage, previewMessages, refusalMessage } from "./messages.js";
import { firstLines, leaveNotice } from "./notice.js";
import { changesByRequest, familyRows } from "./preview.js";
import { sendWrite, unansweredWrite } from "./unanswered.js";
import { counted, namedProblemText } from "./words.js";

const TYPING_PAUSE_MS = 250;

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
  preview(reply) {
    if (!reply.ok) return [];
    if (isAboutMany(reply)) return previewOfMany(reply);
    if (reply.moved) return familyRows(reply.moved, reply.skipped);
    return changesByRequest(reply.changes) || quiet("No value would change.");
  }

  isWorthSending(reply) {
    return !isAboutMany(reply) || reply.changes.length > 0;
  }

  // Return what the next page says of the write. This and `destination` get the form's data, and not the form, since a
  // write that got no answer may be sent again from another page.
  static notice(reply, { done }) {
    const { changes, warnings, moved = [], skipped = [], write_id } = reply;
    const skips = skipped.map(({ request, reason }) => `${request} was skipped: ${reason}`);
    const notice = isAboutMany(reply)
      ? noticeOfMany(reply, done)
      : { heading: done, details: [], warnings: [...warnings.map(namedProblemText), ...skips] };
    const changesStatus = changes.some(({ field }) => field === "RequestStatus");
    if (moved.length > 1) {
      notice.heading = `${done} This moved ${counted(moved.length, "request")}.`;
      notice.details = moved.map(({ request, to }) => `${request} is ${to}`);
    } else if (changes.length === 0) {
      notice.heading = "No value has changed.";
    } else if (!changesStatus) {
      notice.details = summaryLines(reply);
      notice.writeId = write_id;
    }
    return notice;
  }

  static destination(reply, { page }) {
    return page;
  }

  call(body, options) {
    return send(this.form.dataset.method, this.#urlWith(options), asText(body));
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

  static refreshAll() {
    for (const each of WriteForm.all) {
      if (each.#isOnScreen()) each.refresh(0);
    }
  }

  static wouldLoseSomething() {
    if (WriteForm.#isLeavingAfterWrite) return false;
    return WriteForm.all.some((each) => each.#unconfirmed || (each.#isOnScreen() && each.hasEdits()));
  }

  // Go to the page that follows a write which has been stored. This is called on the kind of form that made the write.
  static leave({ data }, reply) {
    leaveNotice(this.notice(reply, data));
    const others = WriteForm.all.filter((each) => each.form.dataset.write !== data.write && each.#isOnScreen());
    keepEdits(others.map((each) => each.form));
    WriteForm.#isLeavingAfterWrite = true;
    // The form leaves the history, so that Back cannot offer the same write again.
    location.replace(this.destination(reply, data));
  }

  // A form sends only what a person entered, so none of it may be taken for a script's copy.
  #urlWith(options) {
    return `${urlOf(this.form)}?${new URLSearchParams({ ...options, exact: true })}`;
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
    const unanswered = unansweredWrite();
    if (unanswered && unanswered.key !== this.#unconfirmed?.write.key) {
      // This write may be that one over again, typed anew, so that one has to be settled first.
      dispatchEvent(new Event("unanswered-write"));
    } else if (this.#unconfirmed) {
      this.#save({ isRepeat: true });
    } else if (this.#previewed?.body === asText(this.body())) {
      this.#unconfirmed = { write: this.#writeOf(this.#previewed), previewed: this.#previewed.reply };
      this.#save({ isRepeat: false });
    } else {
      // Pressing a button that is not live leads to the reason, or hurries the preview.
      this.form.querySelector("[aria-invalid]")?.focus();
      this.refresh(0);
    }
  }

  // Return all that is needed to send a previewed call, and to finish it on any page.
  #writeOf({ body, reply }) {
    return {
      url: this.#urlWith({ plan: reply.plan }),
      body,
      key: crypto.getRandomValues(new Uint32Array(4)).join("-"),
      data: { ...this.form.dataset, page: location.pathname + location.search },
      title: [this.dialog?.querySelector("h2").textContent ?? this.verb, this.form.dataset.request].filter(Boolean).join(" · "),
      lines: firstLines(summaryLines(reply)),
    };
  }

  async #save({ isRepeat }) {
    const { write, previewed } = this.#unconfirmed;
    this.#setSaving(true);
    const reply = await sendWrite(write, { isRepeat });
    if (reply.ok) return this.constructor.leave(write, reply);
    this.#setSaving(false);
    if (reply.isInDoubt) {
      // The boxes stay frozen, so that the only call that can follow is this very one.
      this.#fill("outcome", noAnswerMessage(reply));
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
