// The models by folder or mirror. A closed group has a square for each model, and boxes for only those that need a look.

import { counted, html, number, show, showIfChanged } from "./dom.js";
import { box, boxes } from "./graph.js";

const MOST_URGENT = 4;
const URGENT = ["failed", "unknown", "stale", "interrupted"];

export const isUrgent = (standing) => URGENT.includes(standing);

export function groupOf({ model, mirror, materialized, location }) {
  if (mirror || materialized === "mirror") return `${mirror?.name ?? model} (mirror)`;
  return location.path.replace(/\/?[^/]*$/, "") || ".";
}

// How many models have each standing other than ok, the urgent ones first.
export function oddCounts(models, standings) {
  const groups = Map.groupBy(models, ({ model }) => standings.get(model));
  const rank = ([standing]) => (isUrgent(standing) ? URGENT.indexOf(standing) : URGENT.length);
  return [...groups].filter(([standing]) => standing && standing !== "ok")
    .sort((a, b) => rank(a) - rank(b) || a[0].localeCompare(b[0])).map(([standing, all]) => [standing, all.length]);
}

const byName = new Intl.Collator("en", { numeric: true }).compare;

export class Groups {
  // Whether each group that the user has opened or closed is open.
  #opened = new Map();
  #updates = [];

  // `app` has `choose`, and `mark`, which is to call `update`.
  constructor(app) {
    this.app = app;
  }

  draw(models, isSearch) {
    // The groups go in the order in which rows flow through them.
    const depths = new Map();
    for (const { model, depends_on } of models) depths.set(model, 1 + Math.max(0, ...depends_on.map((parent) => depths.get(parent) ?? 0)));
    const depth = (own) => Math.round(own.reduce((sum, { model }) => sum + depths.get(model), 0) / own.length);
    const groups = [...Map.groupBy(models.toSorted((a, b) => byName(a.model, b.model)), groupOf)]
      .sort((a, b) => depth(a[1]) - depth(b[1]) || byName(a[0], b[0]));
    const opened = isSearch ? new Map() : this.#opened;
    this.#updates = [];
    return html("div", { class: "groups" }, groups.map(([name, own]) => this.#group(name, own, opened, isSearch || groups.length === 1)));
  }

  update(standings) {
    this.#updates.forEach((update) => update(standings));
  }

  #group(name, models, opened, startsOpen) {
    const { choose, mark } = this.app, isOpen = () => opened.get(name) ?? startsOpen;
    const counts = html("span", { class: "counts" }), listed = html("div");
    const toggle = () => {
      opened.set(name, !isOpen());
      mark();
    };
    const heading = html("button", { class: "heading", "data-focus": `group ${name}`, onclick: toggle }, html("strong", {}, name), counts);
    const squares = html("div", { class: "squares", "aria-hidden": "true", onclick: ({ target }) => target.dataset.model && choose(target.dataset.model) },
      models.map(({ model }) => html("span", { "data-model": model })));
    const group = html("section", { class: "group" }, heading, squares, listed);
    this.#updates.push((standings) => {
      heading.ariaExpanded = squares.hidden = isOpen();
      group.classList.toggle("open", isOpen());
      show(counts, counted(models.length, "model"), oddCounts(models, standings).map(([standing, count]) =>
        [" · ", html("span", { "data-standing": standing }, `${number(count)} ${standing}`)]));
      const shown = isOpen() ? models : models.filter(({ model }) => isUrgent(standings.get(model))).slice(0, MOST_URGENT);
      showIfChanged(listed, shown.map(({ model }) => model),
        () => shown.length > 0 && boxes({ class: "tiles", "aria-label": name }, shown.map((model) => box(model, choose))));
    });
    return group;
  }
}
