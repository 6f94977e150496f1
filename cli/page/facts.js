// What the panel says of a model: its status, its latest run, and the SQL of its next.

import { changes, counted, empty, html, kindName, moment, number, problem, seconds, unquoted, value } from "./dom.js";

export const facts = (pairs, attributes = {}) =>
  html("dl", attributes, pairs.filter(Boolean).map(([name, fact]) => [html("dt", {}, name), html("dd", {}, fact)]));

const warning = ({ message }) => html("p", { class: "paused" }, message);

export function outcome(progress) {
  if (!progress) return null;
  const { report, started, message, kind, parts, rows } = progress;
  if (!report) {
    const doing = [
      message ? `Waiting: ${message}` : kindName(kind) || (started ? "starting" : "queued"),
      parts && `${parts[0]} ${number(parts[1])} of ${number(parts[2])}`,
      rows && `${counted(rows, "row")} read`,
    ];
    return html("p", { class: "busy" }, doing.filter(Boolean).join(" · "));
  }
  const said = report.outcome === "succeeded"
    ? `Done: ${kindName(report.kind)}, ${report.keys ? `${counted(report.keys, "key")} recomputed, ` : ""}${changes(report.rows)}, in ${seconds(report.seconds)}`
    : [report.outcome, report.reason].filter(Boolean).join(": ");
  return [report.error ? problem(report.error) : html("p", { class: report.outcome }, said), report.warnings.map(warning)];
}

// An error that was met before the model's file was last saved may be mended by now, so it is folded away.
function lastError({ last_run: run, saved_at: saved }) {
  if (!(saved > Date.parse(run.started_at))) return problem({ message: unquoted(run.error) });
  return html("details", { class: "paused" },
    html("summary", {}, "Its file has been edited since its last run failed."), html("pre", {}, unquoted(run.error)));
}

function failedParts({ failed_parts: count, batches }) {
  const [one, many, tab] = batches ? ["batch has", "batches have", "Batches"] : ["partition has", "partitions have", "Partitions"];
  return html("p", { class: "problem" }, `${number(count)} ${count === 1 ? one : many} failed, as the tab ${tab} shows.`);
}

// `isOvertaken` says that the panel tells of a run that is at least as new as the last one here.
export function describe(status, isOvertaken) {
  const { error, mirror, warnings, state, watermark, partitions, changed, table, exists, last_run: run, may_be_stale: stale, freshness } = status;
  if (error) return problem(error);
  if (!status.standing) return empty(status.held ? "It is not known until the database is free." : "Loading…");
  const values = Object.entries(state ?? {}).concat(watermark === null ? [] : [["watermark", watermark]]);
  return [
    run?.error ? !isOvertaken && lastError(status) : status.failed_parts > 0 && failedParts(status),
    facts(values.map(([key, data]) => [key, html("code", {}, value(data))]), { id: "state" }),
    facts([
      ["Strategy", status.strategy ?? status.materialized],
      table && ["Table", exists ? table : `${table} (not built)`],
      mirror && ["Copy of", mirror.source],
      mirror && ["Method", mirror.method],
      mirror?.log && ["Log held", `${number(Math.ceil(mirror.log.held_bytes / 1024))} kB, by the slot ${mirror.log.slot}`],
      partitions && ["Partitions", `${number(partitions.succeeded)} done, ${number(partitions.failed)} errored`],
      freshness?.as_of && ["Fresh as of", html("span", { class: freshness.stale && "failed" }, moment(freshness.as_of), freshness.stale && ", which is stale")],
      changed.length > 0 && ["Changed", changed.join(", ")],
      run && ["Last run", [moment(run.started_at), kindName(run.kind), run.outcome !== "succeeded" && run.outcome].filter(Boolean).join(" · ")],
    ]),
    stale && warning({ message: `It may be stale, since ${stale}. A full refresh or alluvia verify settles that.` }),
    (warnings ?? []).map(warning),
    status.materialized === "snapshot" && html("p", { class: "faint" },
      "A snapshot keeps its history, so it has no full refresh. To discard the history, run ",
      html("code", {}, `alluvia run -s ${status.model} --reset-history`), "."),
  ];
}

// What a follower's next run will do, by what its inputs hold now.
export function nextRun({ error, kind, keys, outcome: ending, reason }) {
  if (error) throw error;
  const doing = keys === undefined ? kindName(kind) || ending : `${counted(keys, "key")} to recompute`;
  return facts([["Next run", `${doing} (${reason})`]]);
}

export function nextSql({ sql, error, partition }, { strategy, mirror, materialized }) {
  if (error) throw error;
  if (mirror || materialized === "mirror") return empty("A mirror has no query of its own. Each run makes one from what has changed.");
  const part = strategy === "batches" ? "batch" : "partition";
  const caption = strategy === "follow"
    ? "Its whole query, which a run narrows to the keys that changed."
    : `As its next run would send it${partition ? `, for one ${part}` : ""}.`;
  return [empty(caption), html("pre", {}, sql)];
}
