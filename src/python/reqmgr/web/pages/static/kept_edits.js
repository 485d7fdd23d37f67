// A write loads its page again. What was typed into the page's other forms is carried over.

import { edited, noteTyping, reveal } from "./fields.js";

const KEY = `reqmgr-edits ${location.pathname}`;

export function changedTicks(form) {
  return ticks(form).filter((box) => box.checked !== box.defaultChecked);
}

function ticks(parent) {
  return [...parent.querySelectorAll('[type="checkbox"]')];
}

// A tick has no name, so it is known by the task that it stands under and by what it chooses.
function labelOf(box) {
  const task = box.closest(".offer")?.querySelector("[data-task]")?.value ?? box.value;
  return "force" in box.dataset ? `overruling for ${task}` : task;
}

export function keepEdits(forms) {
  const edits = [];
  for (const form of forms) {
    const { write } = form.dataset;
    for (const { name, value } of edited(form)) edits.push({ write, name, value });
    for (const box of changedTicks(form)) edits.push({ write, tick: labelOf(box), checked: box.checked });
  }
  sessionStorage.setItem(KEY, JSON.stringify(edits));
}

// Put the edits back, and return a line for each one whose control the page no longer has.
export function restoreEdits() {
  const edits = JSON.parse(sessionStorage.getItem(KEY)) ?? [];
  sessionStorage.removeItem(KEY);
  const lost = [];
  for (const { write, name, value, tick, checked } of edits) {
    const form = document.querySelector(`[data-write="${write}"]`);
    const control = form && (name ? form.elements[name] : ticks(form).find((box) => labelOf(box) === tick));
    if (!control) {
      lost.push(name ? `${name}: ${value}` : `the tick of ${tick}`);
    } else if (name) {
      control.value = value;
      noteTyping(control);
      reveal(control);
    } else {
      control.checked = checked;
    }
  }
  return lost;
}
