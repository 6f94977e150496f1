// The side panel of one model.

import { calendar } from "./calendar.js";
import { chart } from "./chart.js";
import { byId, cause, changes, empty, html, kindName, moment, number, problem, seconds, show, showIfChanged, table, value } from "./dom.js";
import { describe, facts, nextRun, nextSql, outcome } from "./facts.js";
import { partitionFilter, partitionList } from "./partitions.js";
import { ask } from "./server.js";

const MOST_LINKS = 4;
// After this many milliseconds, a part that is still loading says why it may be.
const SLOW = 3000;

function confirmed(question) {
  const dialog = byId("confirm");
  byId("question").textContent = question;
  dialog.returnValue = "";
  byId("agree").onclick = () => dialog.close("yes");
  byId("cancel").onclick = () => dialog.close();
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

export class Panel {
  #tab;
  #filter = { state: "", search: "" };
  // The request that is to fill each part.
  #requests = new Map();
  // Whether a part waits for another process to let go of the database.
  #isBlocked = false;

  // `app` has `run`, `choose`, `runs` and `recheck`.
  constructor(element, app) {
    Object.assign(this, { element, app });
    element.scrollTop = 0;
  }

  update(status, progress, models) {
    const before = this.status, outline = (it) => JSON.stringify([it?.materialized, it?.strategy, it?.partitioned, it?.location.path]);
    this.status = status;
    if (outline(before) !== outline(status)) this.#build();
    else if (before.as_of !== status.as_of && before.as_of !== undefined) this.reload();
    const { parts } = this;
    parts.rebuild.hidden = !status.takes_full_refresh;
    showIfChanged(parts.outcome, progress, () => outcome(progress));
    showIfChanged(parts.status, [status, Boolean(progress)], () => describe(status, Boolean(progress)));
    const readers = models.filter(({ depends_on }) => depends_on.includes(status.model)).map(({ model }) => model);
    showIfChanged(parts.links, [status.depends_on, readers], () => facts([this.#links("Reads", status.depends_on), this.#links("Read by", readers)]));
    if (this.#tab === "Batches" && before !== status) this.#fill();
  }

  focus() {
    this.element.querySelector("h2").focus();
  }

  close() {
    this.#requests.forEach((request) => request.abort());
  }

  reload() {
    this.#isBlocked = false;
    if (this.status.strategy === "follow") this.#load(this.parts.next, "plan", nextRun);
    this.#load(this.parts.chart, "history", chart);
    this.#fill();
  }

  // Called when the statuses have been read again.
  wake() {
    if (this.#isBlocked && !this.status.held) this.reload();
  }

  #build() {
    const { model, materialized, partitioned, strategy, location, connector, output_connector: output } = this.status;
    const incremental = ["incremental", "snapshot"].includes(materialized);
    const tabs = [partitioned && "Partitions", strategy === "batches" && "Batches", "Preview", "Schema", "SQL", "History"].filter(Boolean);
    const tab = (name) => html("button", { role: "tab", "aria-controls": "content", onclick: () => this.#open(name) }, name);
    const step = ({ key }) => {
      const by = { ArrowRight: 1, ArrowLeft: tabs.length - 1 }[key], at = (tabs.indexOf(this.#tab) + by) % tabs.length;
      if (!by) return;
      this.#open(tabs[at]);
      parts.tabs.children[at].focus();
    };
    const parts = (this.parts = {
      rebuild: html("button", { id: "full-refresh", class: "runs", onclick: () => this.#rebuild() }, "Full refresh…"),
      outcome: html("div", { id: "outcome", role: "status" }),
      status: html("div", { id: "status", tabindex: -1 }),
      next: html("div", { id: "next-run" }),
      links: html("div"),
      chart: html("div", { id: "chart" }),
      tabs: html("nav", { role: "tablist", onkeydown: step }, tabs.map(tab)),
      content: html("div", { id: "content", role: "tabpanel", tabindex: -1 }),
    });
    show(this.element,
      html("div", { class: "title" },
        html("h2", { tabindex: -1 }, model),
        html("button", { class: "quiet", "aria-label": "Close", onclick: () => this.app.choose(null) }, "✕")),
      html("p", { class: "faint" }, `${location.path} · ${connector} → ${output}`),
      html("div", { class: "actions" },
        html("button", { id: "refresh", class: "primary runs", onclick: () => this.#run({}) }, incremental ? "Incremental refresh" : "Refresh"),
        parts.rebuild),
      parts.outcome, html("h3", {}, incremental ? "Incremental processing" : "Status"),
      parts.status, parts.next, parts.links, parts.chart, parts.tabs, parts.content);
    this.#select(tabs[0]);
    this.reload();
  }

  #links(label, names) {
    const link = (name, at) => [at > 0 && ", ", html("button", { class: "link", onclick: () => this.app.choose(name) }, name)];
    const more = names.length - MOST_LINKS;
    return names.length > 0 && [label, [names.slice(0, MOST_LINKS).map(link), more > 0 && ` and ${number(more)} more`]];
  }

  #run(options) {
    this.app.run({ model: this.status.model, ...options });
  }

  async #rebuild() {
    const question = [
      `${this.status.model} is read again from the start and its table is replaced. Rows that the source no longer has are lost.`,
      (this.status.held || this.app.runs.going.some((run) => run.process)) && "Another process is at work, so this may wait for it. Stop gives up the wait.",
    ];
    if (await confirmed(question.filter(Boolean).join(" "))) this.#run({ full: true });
  }

  // Only the latest request for a part fills it. While the database is held, the part keeps what it has.
  async #load(part, route, render, query = {}) {
    this.#requests.get(part)?.abort();
    const request = new AbortController(), isBare = !part.hasChildNodes() || part.querySelector(":scope > .pending");
    const say = (text) => isBare && !request.signal.aborted && show(part, html("p", { class: "faint pending" }, text));
    this.#requests.set(part, request);
    say("Loading…");
    const timer = setTimeout(() => say("The database has not answered yet. A run may be writing this table."), SLOW);
    try {
      const answer = await ask(route, { model: this.status.model, ...query }, request);
      if (!request.signal.aborted) show(part, render(answer));
    } catch (error) {
      if (request.signal.aborted) return;
      if (error.kind === "locked") {
        this.#isBlocked = true;
        if (!this.status.held) this.app.recheck();
        say("This will show once the other process lets go of the database.");
      } else if (error.lost) {
        say("This will show once the server answers.");
      } else {
        show(part, part === this.parts.chart ? null : problem(error));
      }
    } finally {
      clearTimeout(timer);
    }
  }

  #open(tab) {
    if (tab !== this.#tab) this.#select(tab);
    this.#fill();
  }

  #select(tab) {
    const { tabs, content } = this.parts;
    this.#tab = content.ariaLabel = tab;
    for (const button of tabs.children) {
      button.ariaSelected = button.textContent === tab;
      button.tabIndex = button.textContent === tab ? 0 : -1;
    }
    this.#requests.get(this.parts.body)?.abort();
    show(content, tab === "Partitions" && partitionFilter(this.#filter, () => this.#fill()), (this.parts.body = html("div")));
  }

  #fill() {
    const { body } = this.parts, { batches, standing } = this.status;
    if (this.#tab === "Batches") return show(body, standing && calendar(batches));
    const ofTable = (render) => (rows) => (rows ? render(rows) : empty("There is no table yet."));
    const views = {
      Partitions: ["partitions", (found) => partitionList(found, (options) => this.#run(options)), this.#filter],
      Preview: ["preview", ofTable(({ columns, rows }) => table(columns.map(({ name }) => name), rows.map((row) => row.map(value))))],
      Schema: ["preview", ofTable(({ columns }) => table(["Column", "Type"], columns.map(({ name, type }) => [name, type])))],
      SQL: ["sql", (compiled) => nextSql(compiled, this.status)],
      History: ["history", (runs) => table(["Started", "Run", "Rows", "Time"], runs.map((run) => [
        moment(run.started_at), kindName(run.kind),
        run.error ? cause(run.error) : run.outcome === "succeeded" ? changes(run.rows) : run.outcome, seconds(run.seconds)]))],
    };
    this.#load(body, ...views[this.#tab]);
  }
}
