// The dialogs that change all the requests that are ticked on the list.

import { quiet } from "./dom.js";
import { forgetTicks, Selection } from "./selection.js";
import { WriteForm } from "./write.js";

let selection;

export class BulkForm extends WriteForm {
  constructor(form) {
    super(form);
    selection ??= new Selection();
    form.dataset.search = selection.search;
  }

  body() {
    return { names: selection.names, set: super.body() };
  }

  hasInput() {
    return Object.keys(super.body()).length > 0;
  }

  preview(reply) {
    return this.hasInput() ? super.preview(reply) : quiet("Type a value to see what would change.");
  }

  static destination(reply, data) {
    forgetTicks(data.search);
    return super.destination(reply, data);
  }
}
