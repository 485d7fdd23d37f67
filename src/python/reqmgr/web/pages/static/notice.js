// Carries a write's outcome and warnings over to the page that follows it.

import { message } from "./dom.js";

const KEY = "reqmgr-notice";

export function leaveNotice(heading, warnings) {
  sessionStorage.setItem(KEY, JSON.stringify({ heading, warnings }));
}

export function showNotice() {
  const notice = JSON.parse(sessionStorage.getItem(KEY));
  sessionStorage.removeItem(KEY);
  if (!notice) return;
  const tone = notice.warnings.length > 0 ? "warning" : "good";
  document.getElementById("notice").append(message(tone, notice.heading, notice.warnings));
}
