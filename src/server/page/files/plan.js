// The plan: each device's memory as a bar, and where each model's layers are.

import { byId, count, element, setText, size } from "./view.js";

const PART_LABELS = {
  weights: "Weights",
  kv_cache: "KV cache",
  scratch: "Scratch",
  requests: "Requests",
  runtime: "Runtime",
};

// Beyond this, a bar as long as the limit would leave the plan too thin to read.
const SPARE_SHARE_MAX = 0.75;

let parts = [];

// Machines and devices count from 0, as in `snug plan`.
function deviceName(plan, device) {
  const namesakes = plan.devices.filter(
    (other) => other.machine === device.machine && other.name === device.name);
  const name = (device.name === "cpu" ? "CPU" : device.name) +
    (namesakes.length > 1 ? ` #${namesakes.indexOf(device)}` : "");

  const isAlone = plan.devices.every((other) => other.machine === device.machine);
  return isAlone ? name : [`Machine ${device.machine}`, device.hostname, name].filter(Boolean).join(" · ");
}

function drawPart(deviceIndex, key, bytes, scale) {
  const fill = element("div", "used");
  const segment = element("div", "part", fill);
  segment.style.flexGrow = (100 * bytes) / scale;

  const label = PART_LABELS[key] ?? key;
  const use = element("dd", "quiet");
  const entry = element("div", "",
    element("dt", "", element("i", "swatch"), label), element("dd", "size", size(bytes)), use);

  segment.title = `${label}: ${size(bytes)}`;
  for (const node of [segment, entry])
    node.style.setProperty("--colour", `var(--${key}, var(--runtime))`);

  parts.push({ deviceIndex, key, bytes, fill, use });
  return { segment, entry };
}

function drawDevice(plan, device, index) {
  const { total_bytes: total, limit_bytes: limit } = device;
  const showsSpare = limit > total && (limit - total) / limit <= SPARE_SHARE_MAX;
  const scale = showsSpare ? limit : total;

  const drawn = Object.entries(device.bytes)
    .filter(([, bytes]) => bytes > 0)
    .map(([key, bytes]) => drawPart(index, key, bytes, scale));

  const bar = element("div", "bar", ...drawn.map(({ segment }) => segment));
  bar.setAttribute("aria-hidden", "true");
  if (showsSpare) {
    const spare = bar.appendChild(element("div", "spare"));
    spare.style.flexGrow = (100 * (limit - total)) / scale;
    spare.title = `Not taken: ${size(limit - total)}`;
  }

  const standsBy = total === 0 && "address" in device;
  const summary = standsBy ? "stands by" :
    `${size(total)} planned` + (limit === null ? "" : ` of ${size(limit)} allowed`);
  return element("div", "device",
    element("div", "caption", element("h3", "", deviceName(plan, device)), element("p", "quiet", summary)),
    bar,
    element("dl", "parts", ...drawn.map(({ entry }) => entry)));
}

function drawStage(name, [first, end], layerCount) {
  const range = element("div");
  range.style.marginLeft = `${(100 * first) / layerCount}%`;
  range.style.width = `${(100 * (end - first)) / layerCount}%`;
  range.style.setProperty("--layer-width", `${100 / (end - first)}%`);

  const text = end - first === 1 ? `layer ${first}` : `layers ${first}–${end - 1}`;
  return element("div", "stage",
    element("span", "", name), element("div", "track", range), element("span", "quiet", text));
}

function drawModel(plan, model) {
  const stages = plan.devices.flatMap((device) =>
    device.stages.filter((stage) => stage.model === model.name).map(({ layers }) => ({ device, layers })));
  const layerCount = Math.max(...stages.map(({ layers }) => layers[1]));

  const facts = [`${count(model.max_model_len)} tokens of context`, `up to ${model.max_num_seqs} at once`];
  if (model.tensor_parallel_size > 1) facts.push(`each layer split ${model.tensor_parallel_size} ways`);

  return element("div", "model",
    element("div", "caption", element("h3", "", model.name), element("p", "quiet", facts.join(" · "))),
    ...stages.map(({ device, layers }) => drawStage(deviceName(plan, device), layers, layerCount)));
}

export function showPlan(plan) {
  parts = [];
  byId("devices").replaceChildren(...plan.devices.map((device, index) => drawDevice(plan, device, index)));
  byId("layers").replaceChildren(...plan.models.map((model) => drawModel(plan, model)));
}

export function showUse(metrics) {
  for (const { deviceIndex, key, bytes, fill, use } of parts) {
    const [sample] = metrics.find("snug:device_used_bytes", { device: deviceIndex, part: key });
    const used = sample?.value ?? 0;

    fill.style.width = `${Math.min(100, (100 * used) / bytes)}%`;
    if (!sample) setText(use, "");
    else if (used === bytes) setText(use, "all in use");
    else setText(use, used === 0 ? "none in use" : `${size(used)} in use`);
  }
}
