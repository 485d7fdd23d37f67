// A new request from JSON. The text goes as it is, so that the server says what is wrong with it and where.

import { requestUrl, send } from "./api.js";
import { element } from "./dom.js";
import { familyRows, planPreview } from "./preview.js";
import { WriteForm } from "./write.js";

const text = document.getElementById("json");
const example = document.getElementById("example");
const upload = document.getElementById("upload");
const addConfigs = document.getElementById("add-configs");

class CreateForm extends WriteForm {
  body() {
    return text.value;
  }

  async dryRun() {
    return text.value.trim() ? super.dryRun() : { ok: false, errors: [], warnings: [] };
  }

  preview({ ok, errors, changes, result, moved, skipped }) {
    addConfigs.hidden = !(example.value && errors.some((error) => error.field.endsWith("ConfigCacheID")));
    if (ok) {
      const status = element("p", {}, "The request will be ", element("b", {}, result[0].status), ".");
      const own = changes.filter(({ request }) => !request || request === result[0].request);
      return [status, planPreview([], own), moved && familyRows(moved, skipped)];
    }
    return [errors.length === 0 && element("p", { class: "quiet" }, "Each task's values will show here as you type.")];
  }

  destination(reply) {
    return requestUrl(reply.result[0].request);
  }
}

const form = new CreateForm(document.querySelector('[data-write="create"]'));

example.addEventListener("input", () => {
  if (example.value) text.value = example.value;
});

upload.addEventListener("input", async (event) => {
  event.stopPropagation();
  const [file] = upload.files;
  if (!file) return;
  try {
    text.value = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
    example.value = "";
    form.refresh(0);
  } catch {
    const errors = [{ field: "", message: `${file.name} is not UTF-8 text; save it as UTF-8 and upload it again` }];
    form.show({ ok: false, errors, warnings: [] }, "The file cannot be read");
  }
});

addConfigs.addEventListener("click", async () => {
  const docs = JSON.parse(form.form.dataset.configs);
  const reply = await send("POST", "/couchdb/reqmgr_config_cache/_bulk_docs", { docs });
  if (reply.ok) form.refresh(0);
  else form.show(reply, "The configurations were not added");
});

form.refresh(0);
