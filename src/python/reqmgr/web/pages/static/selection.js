// The requests that are ticked on the list. The ticks of a search last while the tab is open, on all of its pages.

import { read } from "./api.js";
import { number } from "./words.js";

function keyOf(search) {
  return `reqmgr-selection ${search}`;
}

export function forgetTicks(search) {
  sessionStorage.removeItem(keyOf(search));
}

export class Selection {
  #bar = document.querySelector("[data-selection]");
  #boxes = [...document.querySelectorAll("[data-select]")];
  #pageBox = document.querySelector("[data-select-all]");
  #allMatches = this.#bar.querySelector("[data-select-matches]");
  #key = keyOf(this.search);
  #names = new Set(JSON.parse(sessionStorage.getItem(this.#key)));

  constructor() {
    for (const box of this.#boxes) box.addEventListener("change", () => this.#set([box.value], box.checked));
    this.#pageBox.addEventListener("change", () => this.#set(this.#namesOnPage(), this.#pageBox.checked));
    this.#allMatches?.addEventListener("click", () => this.#selectAllMatches());
    this.#bar.querySelector("[data-select-none]").addEventListener("click", () => {
      this.#keepOnly([]);
      this.#pageBox.focus();
    });
    for (const box of [this.#pageBox, ...this.#boxes]) box.addEventListener("keydown", (event) => this.#jumpOnEnter(event));
    this.#show();
  }

  get search() {
    return this.#bar.dataset.selection;
  }

  get names() {
    return [...this.#names];
  }

  #keepOnly(names) {
    this.#names.clear();
    this.#set(names, true);
  }

  #namesOnPage() {
    return this.#boxes.map((box) => box.value);
  }

  #set(names, isTicked) {
    for (const name of names) {
      if (isTicked) this.#names.add(name);
      else this.#names.delete(name);
    }
    sessionStorage.setItem(this.#key, JSON.stringify(this.names));
    this.#show();
  }

  async #selectAllMatches() {
    const reply = await read(this.#allMatches.dataset.selectMatches);
    if (!reply.ok) {
      this.#allMatches.textContent = "The matches could not be read. Try again";
      return;
    }
    this.#keepOnly(reply.result);
    this.#firstAction().focus();
  }

  #firstAction() {
    return this.#bar.querySelector("[data-opens]");
  }

  #jumpOnEnter(event) {
    if (event.key !== "Enter") return;
    event.preventDefault();
    this.#firstAction().focus();
  }

  #show() {
    for (const box of this.#boxes) box.checked = this.#names.has(box.value);
    const onPage = this.#boxes.filter((box) => box.checked).length;
    const elsewhere = this.#names.size - onPage;
    this.#pageBox.checked = onPage === this.#boxes.length;
    this.#pageBox.indeterminate = onPage > 0 && !this.#pageBox.checked;
    this.#bar.hidden = this.#names.size === 0;
    let text = `${number(this.#names.size)} selected`;
    if (elsewhere > 0) text += `, ${number(elsewhere)} not on this page`;
    this.#bar.querySelector("[data-selected-count]").textContent = text;
  }
}
