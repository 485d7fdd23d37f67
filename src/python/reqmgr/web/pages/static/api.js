// The one way that a page reaches the server: the public API, as any other client calls it.

export const HOME = "/reqmgr2";
export const DATA = `${HOME}/data`;

const LONGEST_WAIT_MS = 300_000;
const HEADERS = { "Content-Type": "application/json", Accept: "application/json, application/problem+json" };

export function requestUrl(name) {
  return `${HOME}/requests/${encodeURIComponent(name)}`;
}

// Return a reply that has every list, so that no caller has to test for one.
export function replyWith(members) {
  return { ok: false, status: 0, result: [], changes: [], errors: [], warnings: [], ...members };
}

// Resolve to the reply's JSON with `ok` and `status`. The status is 0 if no readable answer came.
export async function send(method, url, body, headers = {}) {
  try {
    const signal = AbortSignal.timeout(LONGEST_WAIT_MS);
    const response = await fetch(url, { method, body, headers: { ...HEADERS, ...headers }, signal });
    return replyWith({ ...(await response.json()), ok: response.ok, status: response.status });
  } catch {
    return replyWith({ errors: [{ field: "", code: "unreachable", message: "the server did not answer" }] });
  }
}

export function read(url) {
  return send("GET", url);
}
