// The page: asks the server, and keeps the views, the panel and the header in step.

import { byId, counted, html, number, showIfChanged } from "./dom.js";
import { oddCounts } from "./groups.js";
import { awaited, notices, tally } from "./notices.js";
import { Panel } from "./panel.js";
import { Runs } from "./runs.js";
import { ask, takeToken } from "./server.js";
import { Views } from "./views.js";

// These are in milliseconds.
const BUSY_POLL = 250, IDLE_POLL = 700, PATIENCE = 8000, LEAST_REST = 1000;

const runs = new Runs(), views = new Views(choose), trouble = {};
// The models are their statuses once those have been read, and until then only their definitions.
let models = null, chosen = null, panel = null, isStarting = false;
// The reading of the statuses that is under way, whether another is owed, and the time before which it should not begin.
let reading = null, isOwed = false, restsUntil = 0;

const modelNamed = (name) => models?.find(({ model }) => model === name);
const isHeld = () => models?.some(({ held }) => held);
const wantedModel = () => new URLSearchParams(location.hash.slice(1)).get("model");
const address = (model) => history.replaceState(null, "", model ? `#${new URLSearchParams({ model })}` : "/");

function render() {
  const own = runs.own, isLost = Boolean(trouble.connection), statuses = models ?? [];
  if (trouble.click?.status === 409 && !own) trouble.click = null;
  const banner = html("div", {}, notices(trouble, runs, statuses));
  showIfChanged(byId("banner"), banner.textContent, () => [...banner.children]);

  const doing = runs.going.filter((run) => run !== own).map(tally);
  if (own) doing.unshift(own.stopping ? "Stopping…" : awaited(own) ? "Waiting…" : own.models.size ? tally(own) : "Starting…");
  const progress = isLost ? "" : doing.join(" · ") || (isStarting ? "Starting…" : reading && !isHeld() ? "Reading the statuses…" : "");
  showIfChanged(byId("progress"), progress, () => progress);
  if (!own && document.activeElement === byId("stop")) byId("run-all").focus();
  byId("stop").hidden = !own;
  document.body.classList.toggle("lost", isLost);
  // A disabled button would lose the focus, so these only look so, and say why when they are pressed.
  document.body.classList.toggle("occupied", Boolean(own) || isStarting);
  if (!models) return;

  const standings = new Map(models.map((status) => [status.model, runs.standingOf(status.model, status) ?? status.standing ?? ""]));
  const counts = oddCounts(models, standings);
  const filter = ([standing, count]) => [" · ", html("button",
    { class: "link", "data-standing": standing, "data-focus": standing, onclick: () => views.search(standing) }, `${number(count)} ${standing}`)];
  showIfChanged(byId("summary"), [models.length, counts], () => [counted(models.length, "model"), counts.map(filter)]);
  views.draw({ models, standings, chosen });
  panel?.update(modelNamed(chosen), runs.progressOf(chosen, modelNamed(chosen)), models);
}

function choose(name, { takesFocus = true } = {}) {
  const left = chosen;
  chosen = modelNamed(name)?.model ?? null;
  panel?.close();
  byId("panel").hidden = !chosen;
  panel = chosen && new Panel(byId("panel"), { run, choose, runs, recheck: () => (isOwed = true) });
  address(chosen);
  views.follow(chosen);
  render();
  views.reveal(chosen);
  if (takesFocus && panel) panel.focus();
  else if (takesFocus) views.focus(left);
}

function take({ name, target, models: fresh }) {
  document.title = `${name} · Alluvia`;
  byId("project").textContent = `${name} · ${target}`;
  models = fresh;
  if (chosen && !modelNamed(chosen)) choose(null, { takesFocus: false });
  else if (!chosen && modelNamed(wantedModel())) choose(wantedModel(), { takesFocus: false });
}

// Reads the project's files and the statuses, in place of any reading that is under way.
async function read() {
  reading?.abort();
  const { signal } = (reading = new AbortController()), began = Date.now();
  isOwed = false;
  render();
  try {
    if (!models) take(await ask("project", {}, { signal }));
    render();
    take(await ask("status", {}, { signal }));
    trouble.project = null;
  } catch (error) {
    if (signal.aborted) return;
    if (error.lost) isOwed = true;
    else trouble.project = error;
  }
  // Reading takes a database file for a moment, so runs that follow each other closely get most of the time.
  restsUntil = Date.now() + Math.max(LEAST_REST, 2 * (Date.now() - began));
  reading = null;
  render();
  panel?.wake();
}

async function poll() {
  const since = runs.version, wasLost = trouble.connection, hadOwn = runs.own;
  try {
    const answer = await ask("runs", { since }, { signal: AbortSignal.timeout(PATIENCE) });
    trouble.connection = null;
    if (answer.version > runs.version && runs.take(answer)) isOwed = true;
  } catch (error) {
    trouble.connection = error;
    return render();
  }
  if (wasLost) {
    trouble.click = null;
    panel?.reload();
    return void read();
  }
  if (hadOwn && !runs.own) restsUntil = 0;
  // The end of another process's run will show, but nothing tells when any other program lets go of a database.
  const mayBeFree = isHeld() && !runs.going.some((run) => run.process);
  if ((isOwed || mayBeFree) && !reading && !document.hidden && Date.now() >= restsUntil) read();
  else if (runs.version !== since) render();
}

async function post(route, options) {
  trouble.click = null;
  const error = await ask(route, options, { method: "POST", signal: AbortSignal.timeout(2 * PATIENCE) }).catch((error) => error);
  restsUntil = 0;
  // A refusal lasts only as long as the run that caused it, so that run must be known first.
  if (!error?.lost) await poll();
  trouble.click = error?.lost ? { message: "The server did not answer the last click, so it may have had no effect." } : error;
}

async function run(options) {
  runs.dismiss();
  isStarting = true;
  render();
  await post("run", options);
  isStarting = false;
  render();
}

function reload() {
  trouble.click = null;
  runs.dismiss();
  panel?.reload();
  read();
}

byId("run-all").onclick = () => run({});
byId("stop").onclick = () => post("stop").then(render);
byId("reload").onclick = reload;
byId("panel").addEventListener("keydown", ({ key, target }) => key === "Escape" && !target.matches("input, select") && choose(null));
window.onhashchange = () => {
  // Another token is another server's, which counts its runs anew.
  if (takeToken()) location.reload();
  else choose(wantedModel());
};

takeToken();
address(wantedModel());
await poll();
reload();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, runs.going.length && !trouble.connection ? BUSY_POLL : IDLE_POLL));
  await poll();
}
