// The runs that the server knows of, whoever started them, and what they say of each model.

export class Runs {
  version = 0;
  // The outcomes of the runs that had ended by this version are no longer news.
  #dismissed = 0;
  #newestFirst = [];

  // Takes the server's answer, which has only the models that changed. Says whether a run has ended since the last.
  take({ version, runs }) {
    const known = new Map(this.#newestFirst.map((run) => [run.name, run.models])), before = this.version;
    this.#newestFirst = runs.toReversed().map((run) => {
      const models = known.get(run.name) ?? new Map();
      run.models.forEach(([name, progress]) => models.set(name, progress));
      return { ...run, models };
    });
    this.version = version;
    return runs.some((run) => run.ended > before);
  }

  dismiss() {
    this.#dismissed = this.version;
  }

  get going() {
    return this.#newestFirst.filter((run) => !run.ended);
  }

  // The run that a page started, in this tab or another.
  get own() {
    return this.going.find((run) => !run.process);
  }

  // The last run to have ended, if that is still news.
  get justEnded() {
    return this.#newestFirst.filter((run) => run.ended > this.#dismissed).sort((a, b) => b.ended - a.ended)[0];
  }

  // The run that has most to say of a model: one that is at it, else one that has yet to be, else the last to finish it.
  #concerning(name) {
    const runs = this.#newestFirst.filter((run) => run.models.has(name));
    const unfinished = runs.filter((run) => !run.ended && !run.models.get(name).report);
    const hasTried = ({ models, ended }) => !ended || models.get(name).started || models.get(name).report?.error;
    const tried = runs.filter(hasTried).sort((a, b) => (b.ended ?? Number.MAX_VALUE) - (a.ended ?? Number.MAX_VALUE));
    return unfinished.find((run) => run.models.get(name).kind) ?? unfinished[0] ?? tried[0];
  }

  // Where a model stands by a run that its `status` may not know of, if there is one.
  standingOf(name, status) {
    const run = this.#concerning(name);
    if (!run || (run.ended && run.ended <= (status?.as_of ?? 0))) return undefined;
    const { report, started } = run.models.get(name);
    if (report) return report.outcome.replace("succeeded", "ok");
    if (run.ended) return "interrupted";
    return started ? "running" : "queued";
  }

  // How the latest run goes, or went, for a model. There is nothing to say once something later has happened.
  progressOf(name, status) {
    const run = this.own?.models.has(name) ? this.own : this.#concerning(name);
    if (!run) return undefined;
    const progress = run.models.get(name);
    if (!run.ended) return { ...progress, message: progress.message ?? (run.waiting && "another process holds the database") };
    // A run on another machine shows only in the ledger.
    const isOvertaken = run.ended <= status?.as_of && status.last_run && !status.last_run.run_id.startsWith(run.run_id);
    const isNews = run.ended > this.#dismissed && !isOvertaken && !(this.justEnded?.error && this.justEnded !== run);
    return isNews && progress.report ? progress : undefined;
  }
}
