// The side panel of one model.

import { calendar } from "./calendar.js";
import { chart } from "./chart.js";
import { byId, changes, counted, empty, html, kindName, moment, number, problem, seconds, show, table, value } from "./dom.js";

function confirmed(question) {
  const dialog = byId("confirm");
  byId("question").textContent = question;
  dialog.returnValue = "";
  byId("agree").onclick = () => dialog.close("yes");
  byId("cancel").onclick = () => dialog.close();
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

const facts = (pairs, attributes = {}) =>
  html("dl", attributes, pairs.filter(Boolean).map(([name, fact]) => [html("dt", {}, name), html("dd", {}, fact)]));

// What a follower's next run will do, by what its inputs hold now.
function nextRun({ error, kind, keys, outcome, reason }) {
  if (error) return problem(error);
  const doing = keys === undefined ? kindName(kind) || outcome : `${counted(keys, "key")} to recompute`;
  return facts([["Next run", `${doing} (${reason})`]]);
}

export class Panel {
  #tab = "Preview";
  #filter = { state: "", search: "" };
  #latest = new WeakMap();

  // `app` has `ask`, `run` and `choose`.
  constructor(element, info, app) {
    Object.assign(this, { info, app });
    const incremental = ["incremental", "snapshot"].includes(info.materialized);
    const tabs = [info.partitioned && "Partitions", info.strategy === "batches" && "Batches", "Preview", "Schema", "SQL", "History"].filter(Boolean);
    this.#tab = tabs[0];
    const tab = (name) => html("button", { role: "tab", onclick: () => this.#open(name) }, name);
    const refresh = incremental ? "Incremental refresh" : "Refresh";
    show(element,
      html("div", { class: "title" },
        html("h2", {}, info.model),
        html("button", { class: "quiet", "aria-label": "Close", onclick: () => app.choose(null) }, "✕")),
      html("p", { class: "faint" }, `${info.location.path} · ${info.connector} → ${info.output_connector}`),
      html("div", { class: "actions" },
        html("button", { id: "refresh", class: "primary runs", onclick: () => this.#run({}) }, refresh),
        incremental && html("button", { id: "full-refresh", class: "runs", onclick: () => this.#rebuild() }, "Full refresh…")),
      (this.outcome = html("div", { id: "outcome", role: "status" })),
      html("h3", {}, incremental ? "Incremental processing" : "Status"),
      (this.status = html("div")),
      (this.next = html("div", { id: "next-run" })),
      (this.chart = html("div", { id: "chart" })),
      (this.tabs = html("nav", { role: "tablist" }, tabs.map(tab))),
      (this.content = html("div", { id: "content", role: "tabpanel" })));
    this.reload();
  }

  reload() {
    this.#load(this.status, "status", ([status]) => this.#describe(status));
    if (this.info.strategy === "follow") this.#load(this.next, "plan", nextRun);
    this.#load(this.chart, "history", chart);
    this.#open(this.#tab);
  }

  // Tells how the page's latest run goes, or went, for this model.
  follow(progress) {
    const shown = JSON.stringify(progress);
    if (shown === this.shown) return;
    this.shown = shown;
    const report = progress?.report;
    if (!report) {
      const partitions = progress?.partitions && `partition ${progress.partitions.map(number).join(" of ")}`;
      const doing = progress && [progress.message ?? (kindName(progress.kind) || "waiting"), partitions, `${number(progress.rows)} rows read`];
      return show(this.outcome, doing && html("p", { class: "busy" }, doing.filter(Boolean).join(" · ")));
    }
    const said = report.outcome === "succeeded"
      ? `Done: ${kindName(report.kind)}, ${report.keys ? `${counted(report.keys, "key")} recomputed, ` : ""}${changes(report.rows)}, in ${seconds(report.seconds)}`
      : [report.outcome, report.reason].filter(Boolean).join(": ");
    show(this.outcome, report.error ? problem(report.error) : html("p", { class: report.outcome }, said),
      report.warnings.map((warning) => html("p", { class: "paused" }, warning.message)));
  }

  #run(options) {
    this.app.run({ model: this.info.model, ...options });
  }

  async #rebuild() {
    const { model, materialized } = this.info;
    const question = materialized === "snapshot"
      ? `${model} is a snapshot, so it keeps its history and only takes the changes.`
      : `${model} is read again from the start and its table is replaced. Rows that the source no longer has are lost.`;
    if (await confirmed(question)) this.#run({ full: true });
  }

  // Only the latest request for an element fills it.
  async #load(element, route, render, query = {}) {
    const request = this.app.ask(route, { model: this.info.model, ...query }).then(render).catch(problem);
    this.#latest.set(element, request);
    if (!element.hasChildNodes()) show(element, empty("Loading…"));
    const content = await request;
    if (this.#latest.get(element) === request) show(element, content);
  }

  #describe({ error, mirror, warnings, state, watermark, partitions, changed, table: name, exists, last_run: run, may_be_stale: stale }) {
    if (error) return problem(error);
    const values = Object.entries(state ?? {}).concat(watermark === null ? [] : [["watermark", watermark]]);
    return [
      facts(values.map(([key, data]) => [key, html("code", {}, value(data))]), { id: "state" }),
      facts([
        ["Strategy", this.info.strategy ?? this.info.materialized],
        name && ["Table", exists ? name : `${name} (not built)`],
        mirror && ["Copy of", mirror.source],
        mirror && ["Method", mirror.method],
        mirror?.log && ["Log held", `${number(Math.ceil(mirror.log.held_bytes / 1024))} kB, by the slot ${mirror.log.slot}`],
        partitions && ["Partitions", `${number(partitions.succeeded)} done, ${number(partitions.failed)} errored`],
        changed.length && ["Changed", changed.join(", ")],
        run && ["Last run", `${moment(run.started_at)} · ${kindName(run.kind) || run.outcome}`],
      ]),
      stale && html("p", { class: "paused" }, `It may be stale, since ${stale}. A full refresh or alluvia verify settles that.`),
      (warnings ?? []).map((warning) => html("p", { class: "paused" }, warning.message)),
      run?.error && !this.outcome.querySelector(".problem") && problem({ message: run.error }),
    ];
  }

  #open(tab) {
    if (tab !== this.#tab) show(this.content);
    this.#tab = tab;
    for (const button of this.tabs.children) button.setAttribute("aria-selected", button.textContent === tab);
    const ofTable = (render) => (rows) => (rows ? render(rows) : empty("There is no table yet."));
    const views = {
      Batches: ["status", ([{ batches }]) => calendar(batches)],
      Preview: ["preview", ofTable(({ columns, rows }) => table(columns.map(({ name }) => name), rows.map((row) => row.map(value))))],
      Schema: ["preview", ofTable(({ columns }) => table(["Column", "Type"], columns.map(({ name, type }) => [name, type])))],
      SQL: ["sql", ({ sql, error }) => (error ? problem(error) : [empty("As its next run would send it."), html("pre", {}, sql)])],
      History: ["history", (runs) => table(["Started", "Run", "Rows", "Time"], runs.map((run) => [
        moment(run.started_at), kindName(run.kind), run.error ?? (run.outcome === "succeeded" ? changes(run.rows) : run.outcome), seconds(run.seconds)]))],
    };
    if (tab === "Partitions") this.#openPartitions();
    else this.#load(this.content, ...views[tab]);
  }

  #openPartitions() {
    const list = html("div");
    const load = () => this.#load(list, "partitions", (found) => this.#partitions(found), this.#filter);
    const set = (key) => ({ target }) => {
      this.#filter[key] = target.value;
      load();
    };
    const option = (state) => html("option", { value: state, selected: state === this.#filter.state }, state || "all");
    const search = { type: "search", placeholder: "Filter by value", "aria-label": "Filter by value", value: this.#filter.search };
    this.#latest.delete(this.content);
    show(this.content, html("div", { class: "actions" },
      html("select", { "aria-label": "State", onchange: set("state") }, ["", "pending", "errored", "done"].map(option)),
      html("input", { ...search, onchange: set("search") })), list);
    load();
  }

  #partitions({ partitions, matching, counts, error }) {
    const again = (label, options) => html("button", { class: "small", onclick: () => this.#run(options) }, label);
    const row = ({ key, values, state, rows, listed, error: why }) => [
      [Object.entries(values).map(([name, data]) => html("div", {}, `${name}=`, value(data))), why && html("div", { class: "failed" }, why)],
      html("span", { class: state }, state),
      rows === null ? "" : number(rows),
      listed && again(state === "errored" ? "Retry" : "Run", { partition: key }),
    ];
    return [
      error && problem(error),
      counts.errored > 1 && html("p", {}, again(`Retry all ${number(counts.errored)} errored`, { errored: true })),
      matching ? table(["Partition", "State", "Rows", ""], partitions.map(row)) : empty("No partition matches."),
      matching > partitions.length && empty(`The first ${partitions.length} of ${number(matching)}.`),
    ];
  }
}
