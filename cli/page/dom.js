// Making elements. Every string becomes a text node, so data is never read as markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return show(element, children);
}

// If the focus was inside, it goes to the new element with the same `data-focus`, or else to the nearest one around.
export function show(element, ...children) {
  const focused = element !== document.activeElement && element.contains(document.activeElement) && document.activeElement;
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  if (focused) {
    const heir = [...element.querySelectorAll("[data-focus]")].find((it) => it.dataset.focus === focused.dataset.focus);
    (heir ?? element.closest("[tabindex]"))?.focus({ preventScroll: true });
  }
  return element;
}

const shownFrom = new WeakMap();

// Shows what `render` gives, unless the element already shows what was made from the same `data`.
export function showIfChanged(element, data, render) {
  const text = JSON.stringify([data]);
  if (shownFrom.get(element) !== text) show(element, render());
  shownFrom.set(element, text);
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

export const number = (count) => Number(count).toLocaleString("en");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const seconds = (time) =>
  time < 60 ? `${time.toFixed(time < 10 ? 2 : 1)} s` : `${Math.floor(time / 60)} min ${Math.floor(time % 60)} s`;

export const moment = (timestamp) => `${timestamp.slice(0, 19).replace("T", " ")} UTC`;

export const kindName = (kind) => ({ first: "first load", full: "full build" })[kind] ?? kind ?? "";

export function changes(rows) {
  const some = ["inserted", "updated", "deleted"].filter((how) => rows[how] > 0);
  return some.map((how) => `${number(rows[how])} ${how}`).join(", ") || "no change";
}

export function value(data) {
  if (data === null) return html("span", { class: "faint" }, "NULL");
  return typeof data === "object" ? JSON.stringify(data) : String(data);
}

export const empty = (text) => html("p", { class: "faint" }, text);

export function table(headings, rows) {
  const head = html("tr", {}, headings.map((heading) => html("th", {}, heading)));
  const body = rows.map((row) => html("tr", {}, row.map((cell) => html("td", {}, cell))));
  return html("div", { class: "scrolls" }, html("table", {}, html("thead", {}, head), html("tbody", {}, body)));
}

// The ledger's copy of an error may have its quotation of the SQL masked, and its file and line say as much.
export const unquoted = (error) => error.replace(/\s*\nLINE \d+: .*(\n *\^+)?/, "");

export const cause = (error) => html("div", { class: "failed" }, unquoted(error));

export function problem({ message, hint, location, statement }) {
  return html("div", { class: "problem", role: "alert" },
    location && html("p", {}, html("strong", {}, [location.path, location.line].filter(Boolean).join(":"))),
    html("p", { class: "message" }, message),
    hint && html("p", { class: "faint" }, hint),
    statement && html("details", {}, html("summary", {}, "The statement"), html("pre", {}, statement)));
}
