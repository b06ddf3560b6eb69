// Where a pipeline's nodes and edges go on a grid.

/** @typedef {import("./api.js").JobNode} JobNode */
/** @typedef {{column: number, row: number}} Place */
/**
 * @typedef {object} Edge
 * @property {JobNode} node The reader.
 * @property {JobNode["inputs"][number]} input
 * @property {Place} from
 * @property {Place} to
 * @property {number} lane The row, or a fraction beside it, in which it passes the columns in between.
 */

/** Where edges go within a cell that has no node. */
const LANES = [0, 0.25, -0.25];

/**
 * Puts each node right of all its inputs, and as nearly level with them as there is room for.
 * @param {JobNode[]} nodes Each after those that feed it.
 */
export function arrange(nodes) {
  /** @type {Map<string, Place>} */
  const places = new Map();
  /** How many of each cell's lanes are taken. @type {Map<string, number>} */
  const taken = new Map();
  /** @type {(column: number, row: number) => number} */
  const load = (column, row) => taken.get(`${column} ${row}`) ?? 0;
  /** @param {JobNode} node */
  const place = (node) => {
    const inputs = node.inputs.flatMap((input) => places.get(input.node) ?? []);
    if (places.has(node.name) || inputs.length < node.inputs.length) return;
    const readers = nodes.filter((other) => other.inputs.some((input) => input.node === node.name));
    const column = Math.max(-1, ...inputs.map((input) => input.column)) + 1;
    let row = inputs.length ? Math.min(...inputs.map((input) => input.row)) : 0;
    // It leaves the rows of other nodes' readers alone, so that its own can be level with it.
    while (load(column, row) > 0 || (readers.length > 0 && load(column + 1, row) > 0)) row += 1;
    taken.set(`${column} ${row}`, LANES.length);
    places.set(node.name, { column, row });
    readers.forEach(place);
  };
  nodes.forEach(place);

  /** @type {(from: Place, to: Place) => number} */
  const reserveLane = (from, to) => {
    const passed = Array.from({ length: to.column - from.column - 1 }, (_, step) => from.column + step + 1);
    for (let row = passed.length ? Math.min(from.row, to.row) : to.row; ; row += 1) {
      const lane = Math.max(0, ...passed.map((column) => load(column, row)));
      if (lane === LANES.length) continue;
      for (const column of passed) taken.set(`${column} ${row}`, lane + 1);
      return row + LANES[lane];
    }
  };
  /** @type {Edge[]} */
  const edges = nodes.flatMap((node) =>
    node.inputs.flatMap((input) => {
      const [from, to] = [places.get(input.node), places.get(node.name)];
      return from && to ? { node, input, from, to, lane: reserveLane(from, to) } : [];
    }),
  );
  const all = [...places.values()];
  const rows = Math.max(...all.map(({ row }) => row), ...edges.map(({ lane }) => Math.round(lane))) + 1;
  return { places, edges, rows, columns: Math.max(...all.map(({ column }) => column)) + 1 };
}
