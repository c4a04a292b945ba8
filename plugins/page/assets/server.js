// The page's way to the server: its token, requests of the API, and streams of frames.

export const token = {
  get: () => localStorage.getItem("token"),
  set: (secret) => localStorage.setItem("token", secret),
  forget: () => localStorage.removeItem("token"),
};

// Refusal is the server's answer, as opposed to the lack of one.
export class Refusal extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

async function request(path, options, secret = token.get()) {
  const response = await fetch(path, { ...options, headers: { Authorization: `Bearer ${secret}`, "Content-Type": "application/json" } });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw refusal.code && response.status !== 503 ? new Refusal(refusal) : new Error(`status ${response.status}`);
}

export async function post(path, body, secret) {
  return (await request(path, { method: "POST", body: JSON.stringify(body) }, secret)).json();
}

// The server says something every 15 s. A longer silence is a link that has died, as when a phone changes network.
const silence = 40_000;

// frames yields the data of each server-sent event. EventSource cannot send a token in a header.
export async function* frames(path, signal) {
  const reader = (await request(path, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  const hangUp = () => reader.cancel().catch(() => {});
  try {
    for (let partial = ""; ; ) {
      const watchdog = setTimeout(hangUp, silence);
      const { value, done } = await reader.read().finally(() => clearTimeout(watchdog));
      if (done) return;
      const lines = value.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop();
      for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
    }
  } finally {
    hangUp();
  }
}
