// The dialog about a write that got no answer. It opens on every page, and in place of any other write, until the
// write has been sent again or given up.

import { element, fill, message } from "./dom.js";
import { noAnswerMessage, refusalMessage } from "./messages.js";
import { firstLines } from "./notice.js";
import { forgetUnansweredWrite, sendWrite, unansweredWrite } from "./unanswered.js";
import { WriteForm } from "./write.js";

export class UnansweredDialog {
  #dialog;
  #controllers;

  // `controllers` has the class for each kind of form.
  constructor(dialog, controllers) {
    this.#dialog = dialog;
    this.#controllers = controllers;
    this.#part("repeat").addEventListener("click", () => this.#repeat());
    this.#part("later").addEventListener("click", () => dialog.close());
    this.#part("forget").addEventListener("click", () => {
      forgetUnansweredWrite();
      dialog.close();
    });
  }

  open() {
    const { title, lines } = unansweredWrite();
    fill(this.#part("what"), message("info", title, lines));
    fill(this.#part("answer"));
    this.#offer({ isSettled: false });
    this.#dialog.showModal();
  }

  async #repeat() {
    const write = unansweredWrite();
    const buttons = [this.#part("repeat"), this.#part("forget")];
    for (const button of buttons) button.disabled = true;
    fill(this.#part("answer"), element("p", { class: "progress" }, "Saving…"));
    const reply = await sendWrite(write, { isRepeat: true });
    const controller = this.#controllers[write.data.form];
    if (reply.ok && !WriteForm.wouldLoseSomething()) return controller.leave(write, reply);
    for (const button of buttons) button.disabled = false;
    this.#offer({ isSettled: !reply.isInDoubt });
    if (reply.ok) this.#stayOnPage(controller.notice(reply, write.data));
    else fill(this.#part("answer"), reply.isInDoubt ? noAnswerMessage(reply) : refusalMessage(reply));
  }

  // The page has edits that leaving would lose. They are previewed again, on top of the write.
  #stayOnPage({ heading, details, warnings }) {
    fill(this.#part("answer"), message("good", heading, firstLines([...warnings, ...details])));
    fill(this.#part("what"));
    WriteForm.refreshAll();
  }

  #offer({ isSettled }) {
    for (const name of ["advice", "repeat", "forget"]) this.#part(name).hidden = isSettled;
    this.#part("later").textContent = isSettled ? "Close" : "Not now";
  }

  #part(name) {
    return this.#dialog.querySelector(`[data-${name}]`);
  }
}
