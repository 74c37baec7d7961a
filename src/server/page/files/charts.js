// The KV pool, the queue and the speed over the last minute, for all models together.

import { byId, count, element, setText } from "./view.js";

const WINDOW_SECONDS = 60;

function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

// The least of 1, 2 and 5 times a power of ten that holds `value`.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 5, 10].map((step) => step * power).find((top) => top >= value);
}

class Chart {
  points = [];

  constructor(id, title, unit, colour, leastTop, topSuffix = "") {
    Object.assign(this, { leastTop, topSuffix });
    this.number = element("span", "number", "–");
    this.detail = element("p", "quiet detail");
    this.top = element("span");
    this.area = svg("path", { class: "area" });
    this.line = svg("path", { class: "line" });

    const plot = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true });
    plot.append(this.area, this.line);

    const card = element("section", "card chart",
      element("h2", "", title),
      element("p", "value", this.number, element("small", "", unit)),
      this.detail,
      plot,
      element("p", "caption quiet axis", element("span", "", "last minute"), this.top));
    card.id = id;
    card.style.setProperty("--colour", `var(--${colour})`);
    byId("charts").append(card);
  }

  add(time, value, detail) {
    this.points = [...this.points, { time, value }].filter((point) => time - point.time <= WINDOW_SECONDS);
    const peak = Math.max(...this.points.map((point) => point.value));
    const top = roundUp(Math.max(peak, this.leastTop));

    const x = (point) => 100 - (100 * (time - point.time)) / WINDOW_SECONDS;
    const path = this.points.map((point) => `${x(point)},${100 - (100 * point.value) / top}`).join("L");
    this.line.setAttribute("d", `M${path}`);
    this.area.setAttribute("d", `M${x(this.points[0])},100L${path}L100,100Z`);

    setText(this.number, value > 0 && value < 1 ? value.toFixed(1) : count(value));
    setText(this.detail, detail);
    setText(this.top, `peak ${count(peak)}${this.topSuffix}`);
  }
}

const pool = new Chart("pool", "KV pool", "% in use", "kv_cache", 10, "%");
const queue = new Chart("queue", "Queue", "in progress", "requests", 5);
const speed = new Chart("speed", "Speed", "tokens/s", "weights", 10);

let before = null;

function addSpeed(time, metrics) {
  const now = {
    time,
    written: metrics.sum("vllm:generation_tokens_total"),
    read: metrics.sum("vllm:prompt_tokens_total") - metrics.sum("vllm:prefix_cache_hits_total"),
  };
  // A counter goes back when the server restarts.
  const rate = (name) => (before ? Math.max(0, now[name] - before[name]) / (time - before.time) : 0);

  speed.add(time, rate("written"), `${count(rate("read"))} prompt tokens/s`);
  before = now;
}

export function chartMetrics(metrics) {
  const time = performance.now() / 1000;

  const used = metrics.sum("snug:kv_used_tokens");
  const pooled = Math.max(metrics.sum("snug:kv_pool_tokens"), used, 1);
  pool.add(time, (100 * used) / pooled, `${count(used)} of ${count(pooled)} tokens`);

  const running = metrics.sum("vllm:num_requests_running");
  const waiting = metrics.sum("vllm:num_requests_waiting");
  queue.add(time, running + waiting, `${running} running · ${waiting} waiting`);

  addSpeed(time, metrics);
}
