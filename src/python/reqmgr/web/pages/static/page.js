// What every page does: it shows the notice of the last write, and gives each form that writes its controller.

import { BulkForm } from "./bulk.js";
import "./copy.js";
import { CreateForm } from "./create.js";
import { message } from "./dom.js";
import { restoreEdits } from "./kept_edits.js";
import { addToNotice, showNotice } from "./notice.js";
import { HoldForm, PolicyForm, ReleaseForm } from "./operations.js";
import "./recount.js";
import { RecoverForm } from "./recover.js";
import { RequestForm } from "./request_form.js";
import { unansweredWrite } from "./unanswered.js";
import { UnansweredDialog } from "./unanswered_dialog.js";
import { WriteForm } from "./write.js";

// A form chooses its controller with `data-form`.
const CONTROLLERS = {
  plain: WriteForm,
  request: RequestForm,
  create: CreateForm,
  recover: RecoverForm,
  bulk: BulkForm,
  hold: HoldForm,
  release: ReleaseForm,
  policy: PolicyForm,
};

showNotice();
const lostEdits = restoreEdits();
if (lostEdits.length > 0) addToNotice(message("warning", "These edits of yours no longer apply", lostEdits));

for (const form of document.querySelectorAll("[data-write]")) {
  new CONTROLLERS[form.dataset.form](form);
}
WriteForm.refreshAll();

// Only those who may write have this dialog.
const unansweredElement = document.getElementById("unanswered");
if (unansweredElement) {
  const dialog = new UnansweredDialog(unansweredElement, CONTROLLERS);
  addEventListener("unanswered-write", () => dialog.open());
  if (unansweredWrite()) dialog.open();
}

document.addEventListener("click", (event) => {
  const opener = event.target.closest("[data-opens]");
  if (!opener) return;
  WriteForm.all.find(({ dialog }) => dialog?.id === opener.dataset.opens).open(opener.dataset);
});

addEventListener("beforeunload", (event) => {
  if (WriteForm.wouldLoseSomething()) event.preventDefault();
});

// A page that the browser has kept whole would show previews of a state that has passed.
addEventListener("pageshow", (event) => {
  if (event.persisted) location.reload();
});

// Empty filters stay out of the address.
document.querySelector(".filters")?.addEventListener("formdata", ({ formData }) => {
  for (const name of new Set(formData.keys())) {
    if (formData.getAll(name).every((value) => !value.trim())) formData.delete(name);
  }
});
