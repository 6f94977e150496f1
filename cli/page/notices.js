// The banner below the header. It is made from the present state alone, so that nothing outlasts its cause.

import { html, number, problem } from "./dom.js";

const notice = (tone, ...text) => html("p", { class: `notice ${tone}` }, text);
const strong = (text) => html("strong", {}, `${text} `);

export function tally({ models }) {
  const done = [...models.values()].filter(({ report }) => report).length;
  return `${number(done)} of ${number(models.size)} done`;
}

// What a run of this page waits for, if it has yet to get at a model.
export const awaited = (run) =>
  run.waiting ?? [...run.models.values()].find(({ message, kind, report }) => message && !kind && !report)?.message;

// `trouble` has the errors of the `connection`, of reading the `project`, and of the last `click`.
export function notices(trouble, runs, statuses) {
  if (trouble.connection?.lost) {
    return [
      notice("bad", strong("The connection to the server is lost."), "This is what was last known. ", trouble.connection.hint),
      trouble.click && problem(trouble.click),
    ];
  }
  if (trouble.connection) return problem(trouble.connection);
  const held = statuses.find((status) => status.held), ended = runs.justEnded;
  const known = held && (held.standing ? "The statuses are the last known ones." : "The statuses will follow.");
  const others = runs.going.filter((run) => run.process), waiting = runs.own && !runs.own.stopping && awaited(runs.own);
  const cause = (text) => !others.length && html("span", { class: "faint" }, ` ${text}`);
  return [
    trouble.project && problem(trouble.project),
    ended?.error && ended.error.message !== trouble.project?.message && problem(ended.error),
    ended?.killed && notice("bad", strong(`The run of process ${ended.process} was killed,`), `with ${tally(ended)}.`),
    others.map((run) => notice("busy", strong(`A run that was started elsewhere is going (process ${run.process}).`),
      run.waiting ? "It waits for a database." : "It can be stopped only there.", held && ` ${known}`)),
    held && !others.length && notice("wary", strong("Another process holds the database."), known, !waiting && cause(held.held)),
    waiting && notice("wary", strong("This page's run is waiting."), "It starts when the database is free, unless you press Stop.", cause(waiting)),
    trouble.click?.status === 409
      ? notice("wary", strong("Nothing was started, since another run is still going."), "Let it end, or stop it.")
      : trouble.click && problem(trouble.click),
  ];
}
