// The one way that a page writes: the public API, as any other client calls it.

export const HOME = "/reqmgr2";

export function requestUrl(name) {
  return `${HOME}/requests/${encodeURIComponent(name)}`;
}

// Resolves to the reply's JSON with `ok` and `status`. A refusal, or no answer, has `errors`.
export async function send(method, url, body, headers = {}) {
  try {
    const response = await fetch(url, {
      method,
      body: typeof body === "string" ? body : JSON.stringify(body),
      headers: { "Content-Type": "application/json", Accept: "application/json, application/problem+json", ...headers },
    });
    return { errors: [], warnings: [], ...(await response.json()), ok: response.ok, status: response.status };
  } catch {
    const errors = [{ field: "", code: "unreachable", message: "the server did not answer; try again" }];
    return { errors, warnings: [], ok: false, status: 0 };
  }
}
