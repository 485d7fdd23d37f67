// Carries what a write did over to the page that follows it.

import { DATA } from "./api.js";
import { element, message } from "./dom.js";
import { number } from "./words.js";

const KEY = "reqmgr-notice";
const MOST_LINES = 100;

// A notice has a `heading`, `details` of what was done, `warnings`, and a `writeId` if the write can be undone.
export function leaveNotice(notice) {
  const shortened = { ...notice, details: firstLines(notice.details), warnings: firstLines(notice.warnings) };
  sessionStorage.setItem(KEY, JSON.stringify(shortened));
}

export function firstLines(lines) {
  if (lines.length <= MOST_LINES) return lines;
  return [...lines.slice(0, MOST_LINES), `and ${number(lines.length - MOST_LINES)} more`];
}

export function showNotice() {
  const notice = JSON.parse(sessionStorage.getItem(KEY));
  sessionStorage.removeItem(KEY);
  if (!notice) return;
  const { heading, details, warnings, writeId } = notice;
  const tone = warnings.length > 0 ? "warning" : "good";
  addToNotice(message(tone, heading, [...warnings, ...details], writeId && undoButton(writeId)));
}

export function addToNotice(content) {
  document.getElementById("notice").append(content);
}

function undoButton(writeId) {
  const url = `${DATA}/undo/${encodeURIComponent(writeId)}`;
  return element("button", { type: "button", "data-opens": "undo", "data-url": url }, "Undo");
}
