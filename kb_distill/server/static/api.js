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
async function send(path, body, method) {
  const key = (sessionStorage.getItem("key") ?? "").replace(/[^!-~]/g, "?");
  const headers = { Authorization: `Bearer ${key}` };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server cannot be reached. Check that it is still running.");
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  if (response.status === 401) dispatchEvent(new Event("locked"));
  const message = reply?.error?.message ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export async function call(path, body, method = body ? "POST" : "GET") {
  return (await send(path, body, method)).json();
}

/** Gives `onSentence` each sentence of a written reply as it comes, and returns the reply. */
export async function streamed(path, body, onSentence) {
  const response = await send(path, { ...body, stream: true }, "POST");
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done; ) {
    const events = (rest + read.value).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      const data = JSON.parse(event.slice("data: ".length));
      if (data.error) throw new Error(data.error.message);
      if (!data.sentence) return data;
      onSentence(data.sentence);
    }
  }
  throw new Error("The reply was cut off.");
}
