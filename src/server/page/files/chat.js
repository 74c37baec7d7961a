// A conversation with one of the models. It lives in this tab, and nowhere else.

import { streamChat } from "./server.js";
import { byId, count, element } from "./view.js";

const FOLLOW_PIXELS = 40;
const SHOW_MILLISECONDS = 50;

const [picker, messages, prompt, send, stop] = ["model", "messages", "prompt", "send", "stop"].map(byId);

let history = [];
let answering = null; // The AbortController of the answer that is being written.

// Keeps the end in view, unless the reader has scrolled away from it.
function following(change) {
  const fromEnd = messages.scrollHeight - messages.scrollTop - messages.clientHeight;
  change();
  if (fromEnd < FOLLOW_PIXELS) messages.scrollTop = messages.scrollHeight;
}

class Answer {
  thinking = "";
  content = "";
  shown = { thinking: new Text(), content: new Text() };
  reasoning = element("details", "",
    element("summary", "", "Reasoning"), element("div", "thought", this.shown.thinking));
  node = element("div", "message assistant", this.reasoning, element("div", "text", this.shown.content));

  constructor() {
    this.reasoning.hidden = true;
    this.node.setAttribute("aria-busy", "true");
    this.sentAt = performance.now();
  }

  // Tokens can come faster than a long answer can be laid out, so they are shown in batches.
  take(chunk) {
    const [choice] = chunk.choices;
    this.thinking += choice?.delta.reasoning ?? choice?.delta.reasoning_content ?? "";
    this.content += choice?.delta.content ?? "";
    this.finish = choice?.finish_reason ?? this.finish;
    this.usage = chunk.usage ?? this.usage;

    if (this.thinking || this.content) this.firstAt ??= performance.now();
    this.timer ??= setTimeout(() => following(() => this.show()), SHOW_MILLISECONDS);
  }

  show() {
    clearTimeout(this.timer);
    this.timer = null;

    const thinking = this.thinking.trimStart();
    const content = this.content.trimStart();
    if (thinking && this.reasoning.hidden) Object.assign(this.reasoning, { hidden: false, open: true });
    if (content && this.shown.content.length === 0) this.reasoning.open = false;

    this.shown.thinking.appendData(thinking.slice(this.shown.thinking.length));
    this.shown.content.appendData(content.slice(this.shown.content.length));
  }

  figures() {
    const tokens = this.usage?.completion_tokens ?? 0;
    const figures = [`${count(tokens)} ${tokens === 1 ? "token" : "tokens"}`];
    const seconds = (performance.now() - this.firstAt) / 1000;

    // An answer that came all at once says nothing of the speed.
    if (seconds > 0.1) figures.push(`${count((tokens - 1) / seconds)} a second`);
    if (this.firstAt) figures.push(`first after ${((this.firstAt - this.sentAt) / 1000).toFixed(2)} s`);
    if (this.finish === "length") figures.push("cut off at the length limit");
    return figures.join(" · ");
  }

  end(className, note) {
    const line = element("p", className, note);
    if (className === "error") line.setAttribute("role", "alert");

    this.show();
    this.node.removeAttribute("aria-busy");
    this.node.append(line);
  }
}

function setAnswering(controller) {
  const hadFocus = [send, stop].includes(document.activeElement);
  answering = controller;
  send.hidden = Boolean(controller);
  stop.hidden = !controller;
  if (hadFocus) (controller ? stop : send).focus();
}

function fitPrompt() {
  prompt.style.height = "auto";
  prompt.style.height = `${prompt.scrollHeight + 2}px`;
}

async function ask(question) {
  const turns = history;
  const asked = { role: "user", content: question };
  const answer = new Answer();
  const controller = new AbortController();

  messages.append(element("div", "message user", element("div", "text", question)), answer.node);
  messages.scrollTop = messages.scrollHeight;
  setAnswering(controller);

  try {
    for await (const chunk of streamChat(picker.value, [...turns, asked], controller.signal))
      answer.take(chunk);
    following(() => answer.end("quiet", answer.figures()));
  } catch (error) {
    const wasStopped = controller.signal.aborted;
    following(() => answer.end(wasStopped ? "quiet" : "error", wasStopped ? "Stopped" : error.message));

    if (!wasStopped && !answer.content && !prompt.value) prompt.value = question;
    fitPrompt();
  }

  // Many templates refuse two questions in a row, so one without an answer is left out.
  if (answer.content) turns.push(asked, { role: "assistant", content: answer.content });
  setAnswering(null);
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const question = prompt.value.trim();
  if (!question || answering) return;

  prompt.value = "";
  fitPrompt();
  ask(question);
});

prompt.addEventListener("input", fitPrompt);
prompt.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("composer").requestSubmit();
});

stop.addEventListener("click", () => answering?.abort());
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.isComposing) answering?.abort();
});

byId("clear").addEventListener("click", () => {
  answering?.abort();
  history = [];
  messages.replaceChildren();
  prompt.focus();
});

export function offerModels(names) {
  messages.dataset.empty = names.length > 0
    ? "Send a message, and watch the memory stay inside its plan."
    : "No model here has a chat template.";
  picker.hidden = prompt.disabled = send.disabled = names.length === 0;

  const offered = [...picker.options].map((option) => option.value);
  if (JSON.stringify(offered) === JSON.stringify(names)) return;

  const chosen = picker.value;
  picker.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
}
