// Lays boxes out in columns so that arrows point rightwards and cross little, after Sugiyama.

const BOX_HEIGHT = 24;
const ROW_GAP = 8;
const COLUMN_GAP = 26;
const SWEEPS = 6;

/**
 * Gives each box ({width}) an x and a y, which is its middle, and each arrow ({from, to}) the `stops` that it passes
 * through. Returns the size of the whole.
 */
function layOut(boxes, arrows) {
  const forward = assignColumns(boxes, arrows);
  const columns = [];
  const enter = (item) => (columns[item.column] ??= []).push(Object.assign(item, { left: [], right: [] }));
  boxes.forEach(enter);
  for (const arrow of arrows) arrow.stops = [arrow.from, arrow.to];
  for (const arrow of forward) route(arrow, enter);

  const filled = columns.filter(Boolean);
  for (const column of filled) stack(column, (item, place) => place);
  for (let sweep = 0; sweep < SWEEPS; sweep += 1) {
    for (const column of filled) stack(column, (item) => meanHeight(item.left, item));
    for (const column of [...filled].reverse()) stack(column, (item) => meanHeight(item.right, item));
  }
  for (const column of filled) stack(column, (item) => meanHeight([...item.left, ...item.right], item));

  const top = Math.min(...filled.map((column) => column[0].y)) - BOX_HEIGHT / 2;
  const size = { width: -COLUMN_GAP, height: 0 };
  for (const column of filled) {
    const x = size.width + COLUMN_GAP;
    const width = Math.max(...column.map((item) => item.width));
    for (const item of column) Object.assign(item, { x, y: item.y - top, columnEnd: x + width });
    size.width = x + width;
    size.height = Math.max(size.height, column.at(-1).y + BOX_HEIGHT / 2);
  }
  return size;
}

/** Returns the arrows that point rightwards, which are all but one of each cycle. */
function assignColumns(boxes, arrows) {
  const incoming = new Map(boxes.map((box) => [box, []]));
  for (const arrow of arrows) incoming.get(arrow.to).push(arrow);
  const entered = new Set();
  const columnOf = (box) => {
    if (entered.has(box)) return box.column ?? -1;
    entered.add(box);
    box.column = Math.max(-1, ...incoming.get(box).map((arrow) => columnOf(arrow.from))) + 1;
    return box.column;
  };
  boxes.forEach(columnOf);
  const forward = arrows.filter((arrow) => arrow.from.column < arrow.to.column);
  // What has few arrows in goes next to its first user.
  for (const box of [...boxes].sort((a, b) => b.column - a.column)) {
    const users = forward.filter((arrow) => arrow.from === box).map((arrow) => arrow.to.column);
    if (users.length > 0 && users.length >= incoming.get(box).length) box.column = Math.min(...users) - 1;
  }
  return forward;
}

/** A long arrow gets a thin lane in each column that it passes. The arrows of one box share their lanes. */
function route(arrow, enter) {
  const lanes = (arrow.from.lanes ??= []);
  const passed = arrow.to.column - arrow.from.column - 1;
  const join = (left, right) => {
    left.right.push(right);
    right.left.push(left);
  };
  while (lanes.length < passed) {
    const lane = { column: arrow.from.column + lanes.length + 1, width: 0 };
    enter(lane);
    join(lanes.at(-1) ?? arrow.from, lane);
    lanes.push(lane);
  }
  arrow.stops = [arrow.from, ...lanes.slice(0, passed), arrow.to];
  join(arrow.stops.at(-2), arrow.to);
}

function meanHeight(neighbours, item) {
  return neighbours.length === 0 ? item.y : neighbours.reduce((sum, each) => sum + each.y, 0) / neighbours.length;
}

/** Puts each item as near its wish as it can be without overlap: neighbours that collide move as one block. */
function stack(column, wishOf) {
  column.forEach((item, place) => (item.wish = wishOf(item, place)));
  column.sort((a, b) => a.wish - b.wish);
  const blocks = [];
  let used = 0;
  for (const item of column) {
    const height = (item.width > 0 ? BOX_HEIGHT : 0) + ROW_GAP;
    item.offset = used + height / 2;
    used += height;
    let block = { items: [item], sum: item.wish - item.offset };
    while (blocks.length > 0 && blocks.at(-1).sum / blocks.at(-1).items.length > block.sum / block.items.length) {
      const above = blocks.pop();
      block = { items: [...above.items, ...block.items], sum: above.sum + block.sum };
    }
    blocks.push(block);
  }
  for (const { items, sum } of blocks) {
    for (const item of items) item.y = sum / items.length + item.offset;
  }
}

function outlineOfArrow({ stops }) {
  let path = `M${stops[0].x + stops[0].width},${stops[0].y}`;
  stops.slice(1).forEach((stop, place) => {
    const { columnEnd, y } = stops[place];
    const bend = COLUMN_GAP / 2;
    path += `H${columnEnd}C${columnEnd + bend},${y} ${stop.x - bend - 4},${stop.y} ${stop.x - 4},${stop.y}`;
  });
  return path;
}
