// Asks the server how it is once a second, and shows the view that fits its answer.

import { chartMetrics } from "./charts.js";
import { offerModels } from "./chat.js";
import { showPlan, showUse } from "./plan.js";
import { getHealth, getMetrics, getPlanText, hasKey, setKey } from "./server.js";
import { byId, setText, size } from "./view.js";

const POLL_MILLISECONDS = 1000;
const STATUS = {
  ready: "Serving",
  loading: "Loading",
  waiting: "Waiting",
  unavailable: "Unavailable",
  stopping: "Stopping",
  locked: "Needs a key",
  lost: "Not answering; trying again",
};

let shownPlan = "";

// When the server is lost or stopping, the view that was there stays.
function enter(state, reason = "") {
  const before = document.body.dataset.state;
  document.body.dataset.state = state;
  setText(byId("status"), STATUS[state]);
  setText(byId("reason"), reason);
  byId("reason").hidden = !reason;
  if (state === "lost" || state === "stopping") return;

  document.querySelector("main").hidden = byId("to-chat").hidden = state !== "ready" && state !== "unavailable";
  byId("loading").hidden = state !== "loading";
  byId("unlock").hidden = state !== "locked";

  if (state === "locked") byId("key").select();
  if (state === "ready" && before === "locked") {
    byId("key").value = "";
    byId("prompt").focus({ preventScroll: true });
  }
}

async function showServing() {
  const [planText, metrics] = await Promise.all([getPlanText(), getMetrics()]);

  if (planText !== shownPlan) showPlan(JSON.parse(planText));
  shownPlan = planText;

  showUse(metrics);
  chartMetrics(metrics);
  offerModels(metrics.find("snug:model_info", { kind: "chat" }).map(({ labels }) => labels.model_name));

  const isWhole = metrics.find("snug:model_available").every(({ value }) => value === 1);
  const { reason } = isWhole ? {} : await getHealth();
  enter(reason ? "unavailable" : "ready", reason);
}

async function showLoading() {
  const { status, reason, stage, done_bytes: done, total_bytes: total } = await getHealth();
  if (status === "stopping") enter("stopping");
  if (status === "waiting") enter("waiting", reason);
  if (status !== "loading") return;

  if (total > 0) byId("loading-bar").value = done / total;
  else byId("loading-bar").removeAttribute("value");

  setText(byId("loading-text"), total > 0 ? `${stage}: ${size(done)} of ${size(total)}` : stage);
  enter("loading");
}

function askForKey() {
  setText(byId("key-error"), hasKey() ? "The server did not accept that key." : "");
  enter("locked");

  return new Promise((resolve) => {
    byId("unlock").addEventListener("submit", () => resolve(setKey(byId("key").value.trim())), { once: true });
  });
}

byId("unlock").addEventListener("submit", (event) => event.preventDefault());

for (;;) {
  try {
    await showServing();
  } catch (error) {
    if (error.status === 401) {
      await askForKey();
      continue;
    }
    if (error.status === 503) await showLoading().catch(() => enter("lost"));
    else enter("lost");
  }
  await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
}
