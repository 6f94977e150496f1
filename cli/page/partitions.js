// A model's partitions as a table, each with a button to run it again.

import { cause, empty, html, number, problem, table, value } from "./dom.js";

// The controls that set `filter`, after which they call `load`.
export function partitionFilter(filter, load) {
  const set = (key) => ({ target }) => {
    filter[key] = target.value;
    load();
  };
  const option = (state) => html("option", { value: state, selected: state === filter.state }, state || "all");
  const search = { type: "search", placeholder: "Filter by value", "aria-label": "Filter by value", value: filter.search };
  return html("div", { class: "actions" },
    html("select", { "aria-label": "State", onchange: set("state") }, ["", "pending", "errored", "done"].map(option)),
    html("input", { ...search, onchange: set("search") }));
}

export function partitionList({ partitions, matching, counts, error }, run) {
  const again = (label, options) =>
    html("button", { class: "small runs", "data-focus": options.partition ?? "errored", onclick: () => run(options) }, label);
  const row = ({ key, values, state, rows, listed, error: why }) => [
    [Object.entries(values).map(([name, data]) => html("div", {}, `${name}=`, value(data))), why && cause(why)],
    html("span", { class: state }, state),
    rows === null ? "" : number(rows),
    listed && again(state === "errored" ? "Retry" : "Run", { partition: key }),
  ];
  return [
    error && problem(error),
    counts.errored > 1 && html("p", {}, again(`Retry all ${number(counts.errored)} errored`, { errored: true })),
    matching ? html("div", { class: "partitions" }, table(["Partition", "State", "Rows", ""], partitions.map(row))) : empty("No partition matches."),
    matching > partitions.length && empty(`The first ${partitions.length} of ${number(matching)}.`),
  ];
}
