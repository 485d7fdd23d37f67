// A new request from JSON. The text goes as it is, so that the server says what is wrong with it and where.

import { replyWith, requestUrl, send } from "./api.js";
import { element, quiet } from "./dom.js";
import { changesOf, familyRows, jobsPreview, placementPreview } from "./preview.js";
import { WriteForm } from "./write.js";

const CONFIG_UPLOAD = "/couchdb/reqmgr_config_cache/_bulk_docs";

export class CreateForm extends WriteForm {
  #text = document.getElementById("json");
  #example = document.getElementById("example");
  #upload = document.getElementById("upload");
  #addConfigs = document.getElementById("add-configs");
  #loadedText = ""; // The text of the last example or file, which can be replaced without asking.

  constructor(form) {
    super(form);
    this.#example.addEventListener("input", () => this.#loadExample());
    this.#upload.addEventListener("input", (event) => {
      event.stopPropagation();
      this.#loadFile();
    });
    this.#addConfigs.addEventListener("click", () => this.#uploadConfigs());
  }

  body() {
    return this.#text.value;
  }

  hasInput() {
    return this.#text.value.trim() !== "";
  }

  hasEdits() {
    return this.hasInput() && this.#text.value !== this.#loadedText;
  }

  dryRun() {
    return this.call(this.body(), { dry_run: true, explain: true });
  }

  preview({ ok, errors, changes, result, values, moved, skipped }) {
    const lacksConfigs = errors.some((error) => error.field.endsWith("ConfigCacheID"));
    this.#addConfigs.hidden = !(this.#example.value && lacksConfigs);
    if (!ok) return errors.length === 0 && quiet("Each task's values will show here as you type.");
    const [{ request, status }] = result;
    const own = values.find((each) => each.request === request);
    // A new request's values are no changes, unless it comes from another request.
    const ownChanges = changesOf(request, changes).filter((change) => change.before !== null);
    return [
      element("p", {}, "The request will be ", element("b", {}, status), "."),
      jobsPreview(own, ownChanges),
      placementPreview(own, ownChanges),
      moved && familyRows(moved, skipped),
    ];
  }

  static notice(reply, data) {
    const details = (reply.moved ?? []).map(({ request, to }) => `${request} is ${to}`);
    return { ...super.notice(reply, data), heading: data.done, details, writeId: undefined };
  }

  static destination(reply) {
    return requestUrl(reply.result[0].request);
  }

  // Put a text in the box, and return true, unless the user wants to keep what they have typed there.
  #replaceText(text) {
    if (this.hasEdits() && !confirm("Replace what you have typed?")) return false;
    this.#text.value = text;
    this.#loadedText = this.#text.value;
    return true;
  }

  #loadExample() {
    if (this.#example.value && !this.#replaceText(this.#example.value)) this.#example.value = "";
  }

  async #loadFile() {
    const [file] = this.#upload.files;
    if (!file) return;
    let text;
    try {
      text = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
    } catch {
      const message = `${file.name} is not UTF-8 text; save it as UTF-8 and upload it again`;
      this.show(replyWith({ status: 400, errors: [{ field: "", code: "encoding", message }] }));
      return;
    }
    if (this.#replaceText(text)) this.#example.value = "";
    else this.#upload.value = "";
    this.refresh(0);
  }

  // This adds only the configurations that are missing, so it needs no preview and is safe to repeat.
  async #uploadConfigs() {
    const reply = await send("POST", CONFIG_UPLOAD, `{"docs": ${this.#addConfigs.dataset.configs}}`);
    if (reply.ok) this.refresh(0);
    else this.show(reply);
  }
}
