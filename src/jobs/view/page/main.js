// The page's state, and what the controls and the keys do to it.
/* global buildScene, Stage, Panel */
"use strict";

const byId = id => document.getElementById(id);

// Replaces the indices in the model's JSON with what they stand for.
function connect(model) {
  const {wires, layers, drawings} = model;
  for (const wire of wires) wire.users = [];
  for (const layer of layers) {
    layer.inputs = layer.inputs.map(index => wires[index]);
    layer.outputs = layer.outputs.map(index => wires[index]);
    for (const wire of layer.inputs) wire.users.push(layer);
    for (const wire of layer.outputs) wire.producer = layer;
  }
  for (const drawing of drawings) {
    for (const box of drawing.boxes) {
      Object.assign(box, {drawing, layer: layers[box.layer], wire: wires[box.wire], marks: []});
      box.panes = box.panes && box.panes.map(index => Object.assign(drawings[index], {owner: box}));
    }
    for (const link of drawing.links) link.wire = wires[link.wire];
    for (const [box, overlay, heat, text] of drawing.marks) drawing.boxes[box].marks[overlay] = {heat, text};
  }
  return model;
}

function indexBoxes(drawing, boxes) {
  for (const box of drawing.boxes) {
    if (box.layer) boxes.set(box.layer, box);
    for (const pane of box.panes || []) indexBoxes(pane, boxes);
  }
  return boxes;
}

function owners(box) {
  const {owner} = box.drawing;
  return owner ? [owner, ...owners(owner)] : [];
}

// A graph that is only a few boxes says nothing until they are open.
function openTheFew(drawing) {
  const closed = drawing.boxes.filter(box => box.panes);
  const isBare = drawing.boxes.filter(box => box.style !== "terminal" && box.style !== "port").length <= 3;
  if (!isBare || !closed.length) return;
  const size = box => indexBoxes({boxes: [box]}, new Map()).size;
  const largest = closed.reduce((a, b) => size(b) > size(a) ? b : a);
  largest.isOpen = true;
  if (largest.panes.length === 1) openTheFew(largest.panes[0]);
}

class Viewer {
  constructor(model) {
    this.model = model;
    this.entry = model.entries[0];
    this.groupsScopes = model.groupsScopes;
    this.overlay = model.overlay;
    this.results = [];
    this.found = new Set(); // the boxes of the results, and those around them
    this.stage = new Stage(byId("stage"), this);
    this.panel = new Panel(byId("panel"), model, this);
    for (const index of model.entries.flatMap(entry => [entry.grouped, entry.flat])) openTheFew(model.drawings[index]);
  }

  // ---- How things look

  mark(box) {
    return box.marks[this.overlay];
  }

  classes({box, link}) {
    const {selected} = this;
    if (link) {
      const layer = selected && selected.layer;
      const touches = layer && (link.wire.producer === layer || layer.inputs.includes(link.wire));
      return touches || link.wire === this.selectedWire ? "link selected" : "link";
    }
    const mark = this.mark(box);
    return [
      "box", box.style, box.isOpen && "open", box === selected && "selected",
      this.found.has(box) && !box.isOpen && "found",
      this.overlay >= 0 && (mark && !box.isOpen ? `heat-${mark.heat}` : "cold"),
    ].filter(Boolean).join(" ");
  }

  hint({box, link}) {
    const wire = link ? link.wire : box.wire;
    if (wire) return `${wire.name}: ${wire.type}`;
    return box.layer ? box.layer.name : box.scope;
  }

  // ---- The scene

  arrange() {
    this.stage.show(buildScene(this.drawing, this.model.rowGap));
  }

  showEntry() {
    const layer = this.selected && this.selected.layer;
    this.drawing = this.model.drawings[this.groupsScopes ? this.entry.grouped : this.entry.flat];
    this.boxes = indexBoxes(this.drawing, new Map());
    byId("scopes").hidden = this.entry.grouped === this.entry.flat;
    byId("scopes").setAttribute("aria-pressed", this.groupsScopes);
    this.arrange();
    this.stage.start();
    this.search(byId("search").value);
    if (this.boxes.has(layer)) this.goTo(layer);
  }

  // The box's top stays where it is on the screen.
  toggle(box) {
    const {stage} = this;
    const before = stage.scene.boxes.get(box);
    box.isOpen = !box.isOpen;
    this.arrange();
    const after = stage.scene.boxes.get(box);
    stage.moveTo(stage.x + (before.x - after.x) * stage.scale, stage.y + (before.top - after.top) * stage.scale);
    this.select(box);
  }

  setOverlay(index) {
    this.overlay = index;
    byId("overlay").value = index;
    byId("legend").hidden = index < 0;
    byId("legend").textContent = index < 0 ? "" : this.model.overlays[index][1];
    this.stage.clear();
    this.stage.draw();
  }

  // ---- Selecting

  select(box, wire = box && box.wire) {
    this.selected = box;
    this.selectedWire = wire;
    this.stage.restyle();
    if (wire) this.panel.showTensor(wire);
    else if (box && box.layer) this.panel.showLayer(box);
    else if (box) this.panel.showScope(box);
    else if (byId("search").value) this.panel.showResults(this.results);
    else this.panel.showModel(this.drawing);
  }

  reveal(box) {
    const closed = owners(box).filter(owner => !owner.isOpen);
    for (const owner of closed) owner.isOpen = true;
    if (closed.length) this.arrange();
    this.stage.bringIntoSight(this.stage.scene.boxes.get(box));
    this.select(box);
  }

  goTo(layer) {
    if (this.boxes.has(layer)) this.reveal(this.boxes.get(layer));
  }

  // An operator's whole name finds just that operator.
  search(text) {
    byId("search").value = text;
    const wanted = text.trim().toLowerCase();
    const has = name => name.toLowerCase().includes(wanted);
    const layers = wanted ? [...this.boxes.keys()] : [];
    const ownTensors = layer => layer.outputs.concat(layer.inputs.filter(wire => !wire.producer));
    const matches = layer => has(layer.name) || has(layer.op) || ownTensors(layer).some(wire => has(wire.name));
    this.results = layers.filter(layer => layer.op === text);
    if (!this.results.length) this.results = layers.filter(matches);
    this.found = new Set(this.results.map(layer => this.boxes.get(layer)).flatMap(box => [box, ...owners(box)]));
    this.select(undefined);
  }

  nextResult(step) {
    const {results, selected} = this;
    const current = results.indexOf(selected && selected.layer);
    if (results.length) this.goTo(results[(Math.max(current, -(step > 0)) + step + results.length) % results.length]);
  }

  // Up and down follow the links, into an open box and out of it. Left and right go along the row.
  neighbour(box, across, down) {
    const {boxes, links, owner} = box.drawing;
    const index = boxes.indexOf(box);
    const closer = (a, b, key) => Math.abs(a[key] - box[key]) - Math.abs(b[key] - box[key]);
    const nearest = candidates => candidates.sort((a, b) => closer(a, b, "row") || closer(a, b, "x"))[0];
    if (across) return nearest(boxes.filter(other => other.row === box.row && (other.x - box.x) * across > 0));
    if (down < 0) return nearest(links.filter(link => link.to.includes(index)).map(link => boxes[link.from])) || owner;
    const below = links.filter(link => link.from === index).flatMap(link => link.to).map(to => boxes[to]);
    return nearest(below) || (owner && this.neighbour(owner, 0, 1));
  }

  step(across, down) {
    const {selected} = this;
    const inside = selected && selected.isOpen && down > 0 && selected.panes[0].boxes[0];
    const next = selected ? inside || this.neighbour(selected, across, down) : this.drawing.boxes[0];
    if (next) this.reveal(next);
  }
}

function setTheme(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  byId("theme").textContent = isDark ? "Light" : "Dark";
}

function wireControls(viewer) {
  const {model, stage} = viewer;
  const on = (id, type, action) => byId(id).addEventListener(type, action);
  byId("name").textContent = model.name;
  byId("entry").append(...model.entries.map((entry, index) => new Option(entry.name, index)));
  byId("entry").hidden = model.entries.length < 2;
  byId("overlay").append(...model.overlays.map(([name], index) => new Option(`Colour by ${name}`, index)));
  on("entry", "change", event => {
    viewer.entry = model.entries[event.target.value];
    viewer.showEntry();
  });
  on("scopes", "click", () => {
    viewer.groupsScopes = !viewer.groupsScopes;
    viewer.showEntry();
  });
  on("overlay", "change", event => viewer.setOverlay(Number(event.target.value)));
  on("zoom-in", "click", () => stage.zoom(1.25));
  on("zoom-out", "click", () => stage.zoom(0.8));
  on("fit", "click", () => stage.fit());
  on("theme", "click", () => setTheme(!document.documentElement.classList.contains("dark")));
  on("search", "input", event => viewer.search(event.target.value));
  on("stage", "click", event => {
    if (stage.wasDragged) return;
    const {box, link} = stage.shapeAt(event.target) || {};
    const isSecondClick = event.detail === 2;
    const toggles = box && box.panes && event.target.matches(".handle") !== isSecondClick;
    if (toggles) viewer.toggle(box);
    else viewer.select(box, link && link.wire);
  });
}

function wireKeys(viewer) {
  const press = id => () => byId(id).click();
  const toggle = () => viewer.selected && viewer.selected.panes && viewer.toggle(viewer.selected);
  const escape = () => {
    viewer.search("");
    byId("stage").focus();
  };
  const inSearch = new Map([["Enter", event => viewer.nextResult(event.shiftKey ? -1 : 1)], ["Escape", escape]]);
  const elsewhere = new Map([
    ["/", () => byId("search").select()], ["Escape", escape], ["Enter", toggle], [" ", toggle],
    ["ArrowDown", () => viewer.step(0, 1)], ["ArrowUp", () => viewer.step(0, -1)],
    ["ArrowLeft", () => viewer.step(-1, 0)], ["ArrowRight", () => viewer.step(1, 0)],
    ["+", press("zoom-in")], ["=", press("zoom-in")], ["-", press("zoom-out")],
    ["f", press("fit")], ["g", press("scopes")], ["t", press("theme")],
  ]);
  document.addEventListener("keydown", event => {
    const {target, key} = event;
    const belongsToControl = target.matches("select") || (target.matches("button") && (key === "Enter" || key === " "));
    const action = (target.id === "search" ? inSearch : elsewhere).get(key);
    if (!action || belongsToControl || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action(event);
  });
}

function start() {
  const viewer = new Viewer(connect(JSON.parse(byId("model").textContent)));
  setTheme(window.matchMedia("(prefers-color-scheme: dark)").matches);
  wireControls(viewer);
  wireKeys(viewer);
  viewer.showEntry();
  viewer.setOverlay(viewer.overlay);
}

start();
