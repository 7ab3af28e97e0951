// What the side panel says about the model, a box, a tensor or a search.
/* global svgElement */
/* exported Panel, element */
"use strict";

const MOST_RESULTS = 200;

// Text only ever becomes a text node.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function factList(pairs) {
  if (!pairs || !pairs.length) return [];
  const list = element("dl", "");
  for (const [name, value] of pairs) list.append(element("dt", "", name), element("dd", "", value));
  return [list];
}

function section(heading, parts) {
  if (!parts.length) return [];
  const made = element("section", "", element("h3", "", heading));
  for (const part of parts) made.append(part);
  return [made];
}

function histogram({bins, range}) {
  if (!bins) return [];
  const tallest = Math.max(...bins);
  const bars = bins.map((count, x) => {
    const height = count && Math.max(0.02, count / tallest);
    return svgElement("rect", {x, y: 1 - height, width: 0.85, height}, svgElement("title", {}, String(count)));
  });
  return [
    svgElement("svg", {class: "histogram", viewBox: `0 0 ${bins.length} 1`, preserveAspectRatio: "none"}, ...bars),
    element("p", "range", ...range.map(end => element("span", "", end))),
  ];
}

function card(action, ...children) {
  const made = element(action ? "button" : "div", "card", ...children);
  if (action) made.addEventListener("click", action);
  return made;
}

function countLayers(box) {
  const own = box.layer && !box.panes && box.style !== "port" ? [box.layer.op] : [];
  return own.concat((box.panes || []).flatMap(pane => pane.boxes.flatMap(countLayers)));
}

class Panel {
  // `actions` can go to a layer, and search for a text.
  constructor(root, model, actions) {
    this.root = root;
    this.model = model;
    this.actions = actions;
  }

  fill(title, subtitle, ...parts) {
    this.root.textContent = "";
    this.root.append(element("h2", "", title), element("p", "", subtitle), ...parts);
    this.root.scrollTop = 0;
  }

  tensorCard(wire, role, layer) {
    const go = layer && (() => this.actions.goTo(layer));
    const type = role ? `${role} \u00b7 ${wire.type}` : wire.type;
    return card(go, element("strong", "", wire.name || "(no name)"), element("p", "", type),
      ...histogram(wire), ...factList(wire.facts));
  }

  layerCard(layer) {
    return card(() => this.actions.goTo(layer), element("strong", "", layer.op), element("p", "", layer.name));
  }

  operatorCounts(counts) {
    return section("Operators", counts.sort((a, b) => b[1] - a[1]).map(([name, count]) => {
      const made = card(() => this.actions.search(name), element("span", "", name), element("span", "", String(count)));
      made.classList.add("counted");
      return made;
    }));
  }

  figures(box) {
    return factList(box.marks.map((mark, index) => [this.model.overlays[index][0], mark.text]).filter(Boolean));
  }

  showModel(drawing) {
    const {name, facts, metadata, operators} = this.model;
    const terminals = drawing.boxes.filter(box => box.style === "terminal").map(box => box.layer);
    const cards = side => terminals.filter(layer => layer[side].length).map(layer =>
      this.tensorCard(Object.assign({}, layer[side][0], {name: layer.name}), layer.op === "state" && "state", layer));
    this.fill(name, "", ...factList(facts),
      ...section("Inputs", cards("outputs")), ...section("Outputs", cards("inputs")),
      ...this.operatorCounts(operators), ...section("Metadata", factList(metadata)),
      ...section("Keys", factList([
        ["/", "find"], ["arrows", "move between nodes"], ["Enter", "open or close"], ["+ \u2212 f", "zoom, fit"],
        ["Ctrl + wheel", "zoom"], ["g, t", "scopes, theme"], ["Esc", "back to this"],
      ])));
  }

  showLayer(box) {
    const {op, name, problem, attributes, inputs, outputs, roles} = box.layer;
    this.fill(op, name, ...problem ? [element("p", "alarm", problem)] : [], ...this.figures(box),
      ...section("Attributes", factList(attributes)),
      ...section("Inputs", inputs.map((wire, index) => this.tensorCard(wire, roles && roles[index], wire.producer))),
      ...section("Outputs", outputs.map(wire => this.tensorCard(wire, "", wire.users[0]))));
  }

  showScope(box) {
    const counts = new Map();
    for (const op of countLayers(box)) counts.set(op, (counts.get(op) || 0) + 1);
    this.fill(box.title, box.scope, ...this.figures(box), ...this.operatorCounts([...counts]));
  }

  showTensor(wire) {
    this.fill("Tensor", "", this.tensorCard(wire), ...section("From", [this.layerCard(wire.producer)]),
      ...section("To", wire.users.slice(0, MOST_RESULTS).map(layer => this.layerCard(layer))));
  }

  showResults(layers) {
    const rest = layers.length > MOST_RESULTS ? `The first ${MOST_RESULTS} are listed. ` : "";
    this.fill(`${layers.length} found`, layers.length ? `${rest}Enter goes to the next.` : "",
      ...section("Nodes", layers.slice(0, MOST_RESULTS).map(layer => this.layerCard(layer))));
  }
}
