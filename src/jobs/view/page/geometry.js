// Turns drawings, which come laid out with every box closed, into a scene: boxes and links in absolute coordinates.
// An open box makes its row taller, and pushes the rest of the row aside.
/* exported buildScene, linkPath, HEADER_HEIGHT */
"use strict";

const HEADER_HEIGHT = 30;
const CAPTION_HEIGHT = 22;
const FRAME_PADDING = 18;
const PANE_GAP = 36;

function hasCaptions(box) {
  return box.panes.some(pane => pane.name);
}

function measureBox(box, rowGap) {
  if (!box.isOpen) return {width: box.width, height: box.height};
  const panes = box.panes.map(pane => measureDrawing(pane, rowGap));
  const inner = panes.reduce((sum, pane) => sum + pane.width + PANE_GAP, -PANE_GAP);
  const top = HEADER_HEIGHT + (hasCaptions(box) ? CAPTION_HEIGHT : 4);
  const height = top + panes.reduce((most, pane) => Math.max(most, pane.height), 0) + FRAME_PADDING;
  return {width: Math.max(box.width + 2 * FRAME_PADDING, inner + 2 * FRAME_PADDING), height, panes, inner, top};
}

function measureDrawing(drawing, rowGap) {
  const sizes = drawing.boxes.map(box => measureBox(box, rowGap));
  const rows = Array.from({length: drawing.rowCount}, () => ({top: 0, height: 0, pushes: []}));
  drawing.boxes.forEach((box, index) => {
    const row = rows[box.row];
    row.height = Math.max(row.height, sizes[index].height);
    if (box.isOpen) row.pushes.push({x: box.x, amount: (sizes[index].width - box.width) / 2});
  });
  let top = 0;
  let spread = 0;
  for (const row of rows) {
    row.top = top;
    top += row.height + rowGap;
    spread = Math.max(spread, row.pushes.reduce((sum, push) => sum + push.amount, 0));
  }
  const measure = {drawing, sizes, rows, left: 0, width: drawing.width, height: Math.max(0, top - rowGap)};
  return spread ? withTightSides(measure) : measure;
}

function pushed(row, x) {
  return row.pushes.reduce((sum, push) => sum + Math.sign(x - push.x) * push.amount, x);
}

function withTightSides(measure) {
  const {drawing, rows, sizes} = measure;
  let left = 0;
  let right = drawing.width;
  const include = (x, reach) => {
    left = Math.min(left, x - reach);
    right = Math.max(right, x + reach);
  };
  drawing.boxes.forEach((box, index) => include(pushed(rows[box.row], box.x), sizes[index].width / 2));
  for (const link of drawing.links) {
    link.trunk.forEach((x, index) => include(pushed(rows[drawing.boxes[link.from].row + 1 + index], x), 0));
  }
  return Object.assign(measure, {left, width: right - left});
}

function placeLink(link, shapes, place) {
  const source = shapes[link.from];
  const trunk = link.trunk.map((x, index) => place.x(source.box.row + 1 + index, x));
  const targets = link.to.map(index => shapes[index]);
  const xs = trunk.concat(source.x, targets.map(target => target.x));
  const labelRoom = 200;
  return {
    link, source, trunk, targets, place,
    left: xs.reduce((a, b) => Math.min(a, b), source.x - labelRoom),
    right: xs.reduce((a, b) => Math.max(a, b), source.x + labelRoom),
    top: source.bottom,
    bottom: targets.reduce((lowest, target) => Math.max(lowest, target.top), source.bottom),
  };
}

function placePanes(scene, shape, size) {
  let left = shape.x - size.inner / 2;
  for (const pane of size.panes) {
    shape.captions.push({name: pane.drawing.name, x: left + pane.width / 2 - shape.x});
    placeDrawing(scene, pane, left, shape.top + size.top);
    left += pane.width + PANE_GAP;
  }
}

function placeDrawing(scene, measure, left, top) {
  const {drawing, rows, sizes} = measure;
  const place = {
    x: (row, x) => left - measure.left + pushed(rows[row], x),
    top: row => top + rows[row].top,
    bottom: row => top + rows[row].top + rows[row].height,
  };
  const shapes = drawing.boxes.map((box, index) => {
    const {width, height} = sizes[index];
    const x = place.x(box.row, box.x);
    const y = place.top(box.row);
    return {box, x, width, height, left: x - width / 2, right: x + width / 2, top: y, bottom: y + height, captions: []};
  });
  shapes.forEach((shape, index) => {
    scene.boxes.set(shape.box, shape);
    if (shape.box.isOpen) placePanes(scene, shape, sizes[index]);
  });
  for (const link of drawing.links) scene.links.push(placeLink(link, shapes, place));
}

function buildScene(drawing, rowGap) {
  const measure = measureDrawing(drawing, rowGap);
  const scene = {boxes: new Map(), links: [], width: measure.width, height: measure.height};
  placeDrawing(scene, measure, 0, 0);
  return scene;
}

// The same lines as in svg.c.
function linkPath({source, trunk, targets, place}) {
  const firstRow = source.box.row;
  const curve = (row, x, nextRow, nextX) => {
    const middle = (place.bottom(row) + place.top(nextRow)) / 2;
    return `V${place.bottom(row)}C${x} ${middle} ${nextX} ${middle - 4} ${nextX} ${place.top(nextRow)}`;
  };
  let path = `M${source.x} ${source.bottom}`;
  trunk.forEach((x, index) => {
    const before = index ? trunk[index - 1] : source.x;
    if (x !== before || index + 1 === trunk.length) path += curve(firstRow + index, before, firstRow + index + 1, x);
  });
  for (const target of targets) {
    const passed = Math.min(target.box.row - firstRow - 1, trunk.length);
    const x = passed ? trunk[passed - 1] : source.x;
    const reach = target.width / 2 - 14;
    const end = target.x + Math.max(-reach, Math.min(reach, (x - target.x) / 4));
    path += `M${x} ${passed ? place.top(firstRow + passed) : source.bottom}`;
    path += `${curve(firstRow + passed, x, target.box.row, end)}m-3 -5l3 5l3 -5`;
  }
  return path;
}
