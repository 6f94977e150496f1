// Gives models their columns and rows, each to the right of those that it reads.

// How many models a column of a neighbourhood has, unless all are asked for.
const NEIGHBOURS = 8;

// `models` come in dependency order.
export function whole(models, columnsThatFit) {
  const places = new Map(models.map((model) => [model.model, {}]));
  const parents = (model) => model.depends_on.map((name) => places.get(name)).filter(Boolean);
  const isRead = new Set(models.flatMap((model) => model.depends_on));
  const columns = [], loose = [];
  for (const model of models) {
    const column = Math.max(-1, ...parents(model).map((parent) => parent.column)) + 1;
    places.get(model.model).column = column;
    (column === 0 && !isRead.has(model.model) ? loose : (columns[column] ??= [])).push(model);
  }
  let rows = 0;
  for (const column of columns) {
    // Beside its parents where there is room, which keeps lines short.
    const wish = (model) => parents(model).reduce((sum, parent, _, all) => sum + parent.row / all.length, 0);
    let row = -1;
    for (const model of column.sort((a, b) => wish(a) - wish(b))) {
      places.get(model.model).row = row = Math.max(row + 1, Math.floor(wish(model)));
    }
    rows = Math.max(rows, row + 1);
  }
  loose.forEach((model, at) => {
    places.set(model.model, { column: at % columnsThatFit, row: rows + Math.floor(at / columnsThatFit) });
  });
  return { places, leftOut: [] };
}

// A model between what it reads and what reads it, as far as `steps` each way. In a column that is cut short, the models
// that are `isUrgent` come first.
export function neighbourhood(models, name, { steps, showsAll, isUrgent }) {
  const parents = new Map(models.map(({ model, depends_on }) => [model, depends_on]));
  const children = Map.groupBy(models.flatMap(({ model, depends_on }) => depends_on.map((parent) => [parent, model])), ([parent]) => parent);
  const seen = new Set([name]);
  const walk = (next) => {
    const columns = [];
    for (let last = [name]; columns.length < steps; last = columns.at(-1).names) {
      const found = [...new Set(last.flatMap(next))].filter((model) => parents.has(model) && !seen.has(model));
      if (!found.length) break;
      found.forEach((model) => seen.add(model));
      const isCut = !showsAll && found.length > NEIGHBOURS;
      const names = isCut ? found.sort((a, b) => isUrgent(b) - isUrgent(a)).slice(0, NEIGHBOURS - 1) : found;
      columns.push({ names, more: found.length - names.length });
    }
    return columns;
  };
  const upstream = walk((model) => parents.get(model));
  const downstream = walk((model) => (children.get(model) ?? []).map(([, child]) => child));
  const columns = [...upstream.toReversed(), { names: [name], more: 0 }, ...downstream];
  const heightOf = ({ names, more }) => Math.min(names.length + (more > 0), NEIGHBOURS);
  const tallest = Math.max(...columns.map(heightOf)), places = new Map(), leftOut = [];
  columns.forEach((own, column) => {
    const top = (tallest - heightOf(own)) / 2;
    own.names.forEach((model, at) => places.set(model, { column, row: top + at }));
    if (own.more) leftOut.push({ column, row: top + own.names.length, count: own.more });
  });
  return { places, leftOut };
}
