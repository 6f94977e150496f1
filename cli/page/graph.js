// The models as boxes, with lines to those that they read.

import { counted, html, number, show, svg } from "./dom.js";

const WIDTH = 200, HEIGHT = 52, GAP_X = 52, GAP_Y = 16, MARGIN = 24;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const corner = ({ column, row }) => ({ x: MARGIN + column * (WIDTH + GAP_X), y: MARGIN + row * (HEIGHT + GAP_Y) });

export const columnsThatFit = (element) => Math.max(1, Math.floor((element.clientWidth - 2 * MARGIN + GAP_X) / (WIDTH + GAP_X)));

export const box = ({ model, strategy, materialized }, choose) =>
  html("button", { class: "box", "data-model": model, "data-focus": `model ${model}`, tabindex: -1, title: model, onclick: () => choose(model) },
    html("strong", {}, model), html("small", {}, strategy ?? materialized), html("small", { class: "standing" }));

// Holds boxes. Tab stops at only one of them, and the arrow keys move to the nearest in their direction.
export function boxes(attributes, ...children) {
  const element = html("div", { role: "group", ...attributes }, children), all = [...element.querySelectorAll(".box")];
  all[0]?.setAttribute("tabindex", 0);
  element.addEventListener("focusin", ({ target }) => {
    if (all.includes(target)) all.forEach((other) => (other.tabIndex = other === target ? 0 : -1));
  });
  element.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(ARROWS, event.key) || event.altKey) return;
    const [right, down] = ARROWS[event.key];
    const distance = (other) => {
      const x = other.offsetLeft - event.target.offsetLeft, y = other.offsetTop - event.target.offsetTop;
      const ahead = x * right + y * down;
      return ahead > 0 ? ahead + 4 * Math.abs(x * down + y * right) : Infinity;
    };
    all.reduce((best, other) => (distance(other) < distance(best) ? other : best), event.target).focus();
    event.preventDefault();
  });
  return element;
}

function line(from, to) {
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2];
  return `M${x1} ${y1} C${x1 + GAP_X / 2} ${y1} ${x2 - GAP_X / 2} ${y2} ${x2} ${y2}`;
}

function placed(element, place) {
  const { x, y } = corner(place);
  Object.assign(element.style, { position: "absolute", left: `${x}px`, top: `${y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` });
  return element;
}

// Draws the models to which a layout has given `places`. `app` has `choose` and `showAll`.
export function graph(models, { places, leftOut }, app) {
  const shown = models.filter(({ model }) => places.has(model));
  const lines = shown.flatMap(({ model, depends_on }) => depends_on
    .filter((parent) => places.get(parent)?.column < places.get(model).column)
    .map((parent) => svg("path", { d: line(corner(places.get(parent)), corner(places.get(model))), "data-from": parent, "data-to": model })));
  const corners = [...places.values(), ...leftOut].map(corner);
  const extent = (side, size) => corners.reduce((most, it) => Math.max(most, it[side] + size + MARGIN), 0);
  const more = (place) => placed(html("button", { class: "more", onclick: app.showAll }, `Show ${number(place.count)} more`), place);
  return boxes({ class: "drawing", "aria-label": counted(shown.length, "model") },
    svg("svg", { width: extent("x", WIDTH), height: extent("y", HEIGHT), "aria-hidden": "true" }, lines),
    shown.map((model) => placed(box(model, app.choose), places.get(model.model))), leftOut.map(more));
}

// Brings the standings and the choice up to date in whatever is drawn. A model that is queued keeps its last known colour.
export function mark(element, { models, standings, chosen }) {
  const known = new Map(models.map(({ model, standing }) => [model, standing]));
  for (const drawn of element.querySelectorAll("[data-model]")) {
    const { model } = drawn.dataset, standing = standings.get(model), isBox = drawn.matches(".box");
    const last = standing === "queued" && known.get(model), words = last ? `${last} · queued` : standing;
    if (isBox) drawn.ariaCurrent = model === chosen ? "true" : null;
    if (drawn.dataset.words === words) continue;
    Object.assign(drawn.dataset, { words, standing: last || standing });
    drawn.classList.toggle("queued", standing === "queued");
    if (isBox) show(drawn.lastChild, words);
    else drawn.title = [model, words].filter(Boolean).join(": ");
  }
  for (const path of element.querySelectorAll("path")) path.classList.toggle("near", [path.dataset.from, path.dataset.to].includes(chosen));
}
