// A model's time batches as a calendar: a row for each day of hours, each month of days, or each year of anything longer.

import { empty, html, number } from "./dom.js";

const STANDINGS = ["done", "open", "failed", "missing"];
const MOST_ROWS = 120;

// The times are local, so they are counted as if they were UTC, where no day is short or long.
const instant = (text) => new Date(`${text}Z`);

// For each size: how much of a time names its row and its batch, its column, and the step to the next batch.
const SIZES = {
  hour: { row: 10, name: 16, columns: 24, column: (at) => at.getUTCHours(), step: (at) => at.setUTCHours(at.getUTCHours() + 1) },
  day: { row: 7, name: 10, columns: 31, column: (at) => at.getUTCDate() - 1, step: (at) => at.setUTCDate(at.getUTCDate() + 1) },
  week: {
    row: 4, name: 10, columns: 53, step: (at) => at.setUTCDate(at.getUTCDate() + 7),
    column: (at) => Math.floor((at - Date.UTC(at.getUTCFullYear(), 0, 1)) / (7 * 864e5)),
  },
  month: { row: 4, name: 7, columns: 12, column: (at) => at.getUTCMonth(), step: (at) => at.setUTCMonth(at.getUTCMonth() + 1) },
  year: { row: 3, name: 4, columns: 10, column: (at) => at.getUTCFullYear() % 10, step: (at) => at.setUTCFullYear(at.getUTCFullYear() + 1) },
};

// Each row's batches by their names. An hour that the clocks repeat shows as the worse of its two batches.
function rowsOf(ranges, size) {
  const rows = new Map();
  const worstLast = ranges.toSorted((one, other) => STANDINGS.indexOf(one.standing) - STANDINGS.indexOf(other.standing));
  for (const { start, end, standing } of worstLast) {
    const at = instant(start), last = instant(end);
    do {
      const text = at.toISOString().replace("T", " "), row = text.slice(0, size.row).padEnd(4, "0");
      if (!rows.has(row)) rows.set(row, new Map());
      rows.get(row).set(text.slice(0, size.name), { standing, column: size.column(at) });
      size.step(at);
    } while (at < last);
  }
  return [...rows].sort(([one], [other]) => other.localeCompare(one));
}

export function calendar(batches) {
  if (!batches) return empty("No batch has run yet.");
  const size = SIZES[batches.size], rows = rowsOf(batches.ranges, size);
  const count = (standing) => batches.ranges.filter((range) => range.standing === standing).reduce((sum, range) => sum + range.batches, 0);
  const cell = ([name, { standing, column }]) => {
    const label = `${name}: ${standing}`, element = html("span", { class: "batch", "data-standing": standing, role: "img", title: label, "aria-label": label });
    element.style.gridArea = `1 / ${column + 1}`;
    return element;
  };
  const row = ([name, cells]) => {
    const grid = html("div", {}, [...cells].map(cell));
    grid.style.gridTemplateColumns = `repeat(${size.columns}, 1fr)`;
    return [html("span", { class: "faint" }, name), grid];
  };
  // Of the older rows, only those with something left to do are shown.
  const isOdd = ([, cells]) => [...cells.values()].some(({ standing }) => standing !== "done");
  const shown = [...rows.slice(0, MOST_ROWS), ...rows.slice(MOST_ROWS).filter(isOdd).slice(0, MOST_ROWS)];
  return [
    html("p", { class: "legend" }, STANDINGS.map((standing) =>
      html("span", {}, html("span", { class: "batch", "data-standing": standing }), `${number(count(standing))} ${standing}`))),
    html("div", { class: "calendar" }, shown.map(row)),
    rows.length > shown.length && empty(`${number(rows.length - shown.length)} older rows are left out.`),
  ];
}
