// The three views of the models, and the bar that switches between them.

import { byId, empty, showIfChanged } from "./dom.js";
import { columnsThatFit, graph, mark } from "./graph.js";
import { Groups, groupOf, isUrgent } from "./groups.js";
import { neighbourhood, whole } from "./layout.js";

// A graph of more models than this cannot be followed.
const MOST_IN_A_GRAPH = 40;
const narrow = matchMedia("(max-width: 760px)");

export class Views {
  // The view of all models that the user has picked, if any.
  #picked = null;
  #isNear = false;
  #showsAll = false;
  #state = { models: [], standings: new Map(), chosen: null };

  constructor(choose) {
    this.element = byId("graph");
    this.choose = choose;
    this.groups = new Groups({ choose, mark: () => this.draw() });
    for (const button of byId("views").querySelectorAll("button")) button.onclick = () => this.#pick(button.value);
    byId("steps").onchange = window.onresize = () => this.draw();
    byId("search").oninput = () => this.search(byId("search").value);
  }

  get #overview() {
    return this.#picked ?? (this.#state.models.length > MOST_IN_A_GRAPH || narrow.matches ? "groups" : "whole");
  }

  #pick(view) {
    this.#isNear = view === "near";
    if (!this.#isNear) this.#picked = view;
    this.draw();
    this.reveal(this.#state.chosen);
  }

  search(text) {
    byId("search").value = text;
    this.#isNear = false;
    this.draw();
  }

  // Groups have no lines, so a model that is chosen among them is shown with its neighbours.
  follow(chosen) {
    this.#isNear = Boolean(chosen) && (this.#isNear || this.#overview === "groups");
    this.#showsAll = false;
  }

  // Only a change in what is shown draws it anew, so that the focus and the scrolling stay.
  draw(state = this.#state) {
    const { models, standings, chosen } = (this.#state = state), search = byId("search").value.trim().toLowerCase();
    const view = this.#isNear && chosen ? "near" : this.#overview, steps = Number(byId("steps").value);
    for (const button of byId("views").querySelectorAll("button")) {
      button.ariaPressed = button.value === view;
      button.disabled = button.value === "near" && !chosen;
    }
    byId("steps").hidden = view !== "near";
    const words = (model) => [model.model, standings.get(model.model), groupOf(model), ...model.tags];
    const shown = view === "near" ? models : models.filter((model) => words(model).some((word) => word.toLowerCase().includes(search)));
    const fit = columnsThatFit(this.element), showsAll = this.#showsAll;
    const app = { choose: this.choose, showAll: () => ((this.#showsAll = true), this.draw()) };
    const [settings, render] = {
      groups: [Boolean(search), () => this.groups.draw(shown, Boolean(search))],
      whole: [fit, () => graph(shown, whole(shown, fit), app)],
      near: [[chosen, steps, showsAll], () =>
        graph(shown, neighbourhood(shown, chosen, { steps, showsAll, isUrgent: (name) => isUrgent(standings.get(name)) }), app)],
    }[view];
    const outline = shown.map((model) => [model.model, model.strategy, model.materialized, groupOf(model), model.depends_on]);
    showIfChanged(this.element, [view, settings, outline, models.length],
      () => (shown.length ? render() : empty(models.length ? "No model matches." : "The project has no models.")));
    if (view === "groups") this.groups.update(standings);
    mark(this.element, state);
  }

  #find(name, selector) {
    return [...this.element.querySelectorAll(selector)].find((drawn) => drawn.dataset.model === name);
  }

  reveal(name) {
    this.#find(name, ".box")?.scrollIntoView({ block: "nearest", inline: this.#isNear ? "center" : "nearest" });
  }

  // Puts the focus on a model, or on its group if that is closed.
  focus(name) {
    const group = this.#find(name, ".squares > *")?.closest(".group").firstChild;
    (this.#find(name, ".box") ?? group ?? this.element).focus();
  }
}
