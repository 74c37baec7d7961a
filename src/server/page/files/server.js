// The server's routes. Addresses are relative, so the page also works behind a proxy's prefix.

const KEY_ITEM = "snug-api-key";

// A browser that blocks storage throws on any use of it; the key then lasts until a reload.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

let key = withStorage((storage) => storage.getItem(KEY_ITEM));

export const hasKey = () => Boolean(key);

export function setKey(value) {
  key = value;
  withStorage((storage) => storage.setItem(KEY_ITEM, value));
}

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// A header holds bytes, and the server compares them with the key's UTF-8.
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

async function request(path, { headers, ...options }) {
  const authorization = key ? { Authorization: `Bearer ${asBytes(key)}` } : {};
  const response = await fetch(path, { headers: { ...headers, ...authorization }, ...options });
  if (response.ok) return response;

  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `the server answered with status ${response.status}`;
  throw new Refusal(response.status, message);
}

const patience = () => ({ signal: AbortSignal.timeout(10_000) });

export const getHealth = async () => (await fetch("health", patience())).json();
export const getPlanText = async () => (await request("plan", patience())).text();

function parseSample(line) {
  const [, name, labelText, value] = line.match(/^([\w:]+)(?:\{(.*)\})? (\S+)$/s);
  const labels = {};

  for (const [, label, escaped] of (labelText ?? "").matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g))
    labels[label] = escaped.replace(/\\(.)/g, (_, next) => (next === "n" ? "\n" : next));
  return { name, labels, value: Number(value) };
}

export async function getMetrics() {
  const text = await (await request("metrics", patience())).text();
  const samples = text.split("\n").filter((line) => /^\w/.test(line)).map(parseSample);

  const find = (name, labels = {}) =>
    samples.filter((sample) =>
      sample.name === name &&
      Object.entries(labels).every(([label, value]) => sample.labels[label] === String(value)));
  const sum = (name, labels) => find(name, labels).reduce((total, { value }) => total + value, 0);
  return { find, sum };
}

export async function* streamChat(model, messages, signal) {
  const response = await request("v1/chat/completions", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ model, messages, stream: true, stream_options: { include_usage: true } }),
    signal,
  });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();

  for (let unread = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("the server closed the connection before the answer ended");

    const lines = (unread + value).split("\n");
    unread = lines.pop();

    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      const data = line.slice("data: ".length);
      if (data === "[DONE]") return;

      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}
