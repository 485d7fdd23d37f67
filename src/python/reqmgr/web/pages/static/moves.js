// The dialogs that move one request, and with it perhaps its resubmissions, to another status.

import { changeList, familyRows } from "./preview.js";
import { WriteForm } from "./write.js";

class MoveForm extends WriteForm {
  preview({ ok, changes, moved, skipped }) {
    if (!ok) return [];
    return [moved ? familyRows(moved, skipped) : changeList(changes)];
  }

  notice(reply) {
    const [heading, warnings] = super.notice(reply);
    const skipped = (reply.skipped ?? []).map(({ request, reason }) => `${request} was skipped: ${reason}`);
    return [heading, [...warnings, ...skipped]];
  }
}

for (const form of document.querySelectorAll('[data-write="move"]')) new MoveForm(form);
