// Calls to the server. The key lasts as long as the tab.

/** Takes a key or a link with one, but only if the server knows it: the old one may still work. */
export async function useKey(text) {
  const key = text.trim().split("#key=").pop();
  await send("about", { key });
  sessionStorage.setItem("key", key);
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
async function send(path, { key, ...request }) {
  const given = key ?? sessionStorage.getItem("key") ?? "";
  const headers = { Authorization: `Bearer ${given.replace(/[^!-~]/g, "?")}` };
  const response = await fetch(path, { ...request, headers }).catch(() => {
    throw new Error("The server cannot be reached. Check that it is still running.");
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  let message = reply?.error?.message ?? `The server answered ${response.status}.`;
  if (response.status === 401) {
    message = "The server does not know that key. It may have restarted.";
    if (key === undefined) dispatchEvent(new CustomEvent("locked", { detail: message }));
  }
  throw Object.assign(new Error(message), { status: response.status, code: reply?.error?.code });
}

export async function call(path, body, method = body ? "POST" : "GET") {
  return (await send(path, { method, body: body instanceof Blob ? body : JSON.stringify(body) })).json();
}

/** Gives `onSentence` each sentence of a written reply as it comes, and returns the reply. */
export async function streamed(path, body, onSentence, signal) {
  const request = { method: "POST", body: JSON.stringify({ ...body, stream: true }), signal };
  const response = await send(path, request);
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
