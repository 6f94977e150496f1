// The page: asks the server, and keeps the graph, the panel and the header in step.

import { byId, counted, problem, show } from "./dom.js";
import { Graph } from "./graph.js";
import { Panel } from "./panel.js";

const fragment = () => new URLSearchParams(location.hash.slice(1));
let models = [], statuses = new Map(), progress = { models: {} }, chosen = null, panel = null, following = false;
const graph = new Graph(byId("graph"), choose);

// The token leaves the address bar, so that a shared link or screen does not carry it.
function takeToken() {
  if (fragment().has("token")) sessionStorage.setItem("token", fragment().get("token"));
  const model = fragment().get("model");
  history.replaceState(null, "", model ? `#${new URLSearchParams({ model })}` : "/");
  return model;
}

async function ask(route, query = {}, method = "GET") {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const reply = await fetch(`/api/${route}?${new URLSearchParams(query)}`, { method, headers }).catch(() => {
    throw { message: "The server does not answer.", hint: "Start `alluvia ui` again, and open the address that it prints." };
  });
  const answer = await reply.json();
  if (!reply.ok) throw answer.error;
  return answer;
}

const complain = (error) => show(byId("banner"), problem(error));

const progressOf = (name) => (Object.hasOwn(progress.models, name) ? progress.models[name] : undefined);

function standingOf(name) {
  const live = progress.running && progressOf(name), status = statuses.get(name);
  if (live) return live.report?.outcome.replace("succeeded", "ok") ?? (live.started ? "running" : "queued");
  if (!status) return "";
  if (status.error) return "unknown";
  if (status.last_run && status.last_run.outcome !== "succeeded") return status.last_run.outcome;
  if (!status.exists) return "not built";
  if (status.changed.length) return "changed";
  return status.may_be_stale ? "may be stale" : "ok";
}

function mark() {
  graph.mark(standingOf, chosen);
  panel?.follow(progressOf(chosen));
  const counts = Map.groupBy(models.map(({ model }) => standingOf(model)).filter((it) => it && it !== "ok"), (it) => it);
  const odd = [...counts].map(([standing, all]) => `${all.length} ${standing}`);
  byId("summary").textContent = [counted(models.length, "model"), ...odd].join(" · ");
  const running = Object.values(progress.models);
  byId("progress").textContent = progress.running ? `${running.filter((it) => it.report).length} of ${running.length} done` : "";
  byId("stop").hidden = !progress.running;
  document.querySelectorAll(".runs").forEach((button) => (button.disabled = Boolean(progress.running)));
}

function draw() {
  const search = byId("search").value.toLowerCase();
  const matches = ({ model, tags }) => [model, standingOf(model), ...tags].some((word) => word.toLowerCase().includes(search));
  graph.draw(models.filter(matches));
  mark();
}

function choose(name) {
  const info = models.find(({ model }) => model === name), hidden = byId("panel").hidden;
  chosen = info?.model ?? null;
  byId("panel").hidden = !info;
  panel = info && new Panel(byId("panel"), info, { ask, run, choose });
  history.replaceState(null, "", info ? `#${new URLSearchParams({ model: name })}` : "/");
  if (hidden === byId("panel").hidden) mark();
  else draw();
  graph.reveal(chosen);
}

async function load(wanted = chosen) {
  const project = await ask("project");
  const edited = JSON.stringify(project.models) !== JSON.stringify(models);
  models = project.models;
  document.title = `${project.name} · Alluvia`;
  byId("project").textContent = `${project.name} · ${project.target}`;
  if (edited) draw();
  if (edited || wanted !== chosen) choose(wanted);
  else panel?.reload();
  statuses = new Map((await ask("status")).map((status) => [status.model, status]));
  mark();
}

// Follows the server's run, if there is one, to its end.
async function follow() {
  if (following) return;
  following = true;
  try {
    for (; progress.running; progress = await ask("run")) {
      mark();
      await new Promise((resolve) => setTimeout(resolve, 200));
    }
  } finally {
    following = false;
  }
  mark();
  if (progress.error) complain(progress.error);
  await load();
}

function run(options) {
  show(byId("banner"));
  ask("run", options, "POST").then((started) => (progress = started)).then(follow).catch(complain);
}

async function start() {
  show(byId("banner"));
  await load(takeToken());
  const latest = await ask("run");
  if (latest.running) progress = latest;
  if (latest.running) await follow();
}

byId("search").oninput = draw;
byId("run-all").onclick = () => run({});
byId("stop").onclick = () => ask("stop", {}, "POST").catch(complain);
byId("reload").onclick = window.onhashchange = () => start().catch(complain);
window.onresize = draw;
start().catch(complain);
