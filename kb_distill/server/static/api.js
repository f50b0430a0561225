// Calls to the server. The key lasts as long as the tab.

export function useKey(key) {
  sessionStorage.setItem("key", key.trim());
}

export const hasKey = () => Boolean(sessionStorage.getItem("key"));

/** Keeps this browser on one side of an A/B trial. */
export function user() {
  if (!localStorage.getItem("user")) {
    localStorage.setItem("user", crypto.getRandomValues(new Uint32Array(3)).join("-"));
  }
  return localStorage.getItem("user");
}

/** Paths are relative, so that the page also works under a proxy's prefix. */
export async function call(path, body, method = body ? "POST" : "GET") {
  const key = (sessionStorage.getItem("key") ?? "").replace(/[^!-~]/g, "?");
  const headers = { Authorization: `Bearer ${key}` };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server cannot be reached. Check that it is still running.");
  });
  const reply = await response.json().catch(() => null);
  if (response.ok) return reply;
  if (response.status === 401) dispatchEvent(new Event("locked"));
  const message = reply?.error?.message ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}
