// Sends a write, and keeps it until the server has said what became of it. It outlasts a reload and Back, so that it
// can be sent again under the same key, which the server never carries out twice.

import { send } from "./api.js";

// A key belongs to one caller, so another who signs in to this tab must not be offered the write.
const KEY = `reqmgr-unanswered ${document.body.dataset.login}`;
// The server looks for an earlier call with the same key before it gives these, so they prove that none was stored.
const FINAL_REFUSALS = [400, 404, 409, 412];

export function unansweredWrite() {
  return JSON.parse(sessionStorage.getItem(KEY));
}

export function forgetUnansweredWrite() {
  sessionStorage.removeItem(KEY);
}

// Resolve to the reply, with `isInDoubt` if the write may have been stored although the reply does not say so.
// A write has its `url`, `body` and `key`, its form's `data`, and the `title` and `lines` that describe it.
export async function sendWrite(write, { isRepeat }) {
  keep(write);
  const reply = await send(write.data.method, write.url, write.body, { "Idempotency-Key": write.key });
  const isInDoubt = !reply.ok && mayHaveBeenStored(reply, isRepeat);
  if (!isInDoubt) forgetUnansweredWrite();
  return { ...reply, isInDoubt };
}

function keep(write) {
  try {
    sessionStorage.setItem(KEY, JSON.stringify(write));
  } catch {
    // A body of several MB may not fit. Its form still has it, and leaving the page asks first.
  }
}

function mayHaveBeenStored({ status, errors }, isRepeat) {
  if (isRepeat) return !FINAL_REFUSALS.includes(status);
  if (status === 503) return errors.some((error) => error.code === "outcome-unknown");
  return status === 0 || status >= 500;
}
