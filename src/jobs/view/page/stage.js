// Shows a scene, and pans and zooms it. Only what is in sight has elements, so a graph's size costs next to nothing.
/* global linkPath, HEADER_HEIGHT */
/* exported Stage, svgElement */
"use strict";

const SMALLEST_SCALE_WITH_TEXT = 0.3;
const LARGEST_SCALE = 4;
const STAGE_MARGIN = 36;

// Text only ever becomes a text node.
function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function svgLabel(style, x, y, text) {
  return text ? [svgElement("text", {class: style, x, y}, text)] : [];
}

function boxLabels({box, width, captions}, mark) {
  const labels = box.isOpen ? svgLabel("title", 14 - width / 2, 19, box.title) : [
    ...svgLabel("title", box.panes ? -8 : 0, 17, box.title),
    ...svgLabel("subtitle", box.panes ? -8 : 0, 30, box.subtitle),
  ];
  if (box.panes) {
    const height = box.isOpen ? HEADER_HEIGHT : box.height;
    const reach = box.isOpen ? width : 28;
    labels.push(svgElement("rect", {class: "handle", x: width / 2 - reach, width: reach, height}));
    labels.push(...svgLabel("toggle", width / 2 - 15, height / 2 + 5, box.isOpen ? "\u2212" : "+"));
  }
  for (const caption of captions) labels.push(...svgLabel("caption", caption.x, HEADER_HEIGHT + 10, caption.name));
  return labels.concat(svgLabel("mark", 8, -4, mark && mark.text));
}

class Stage {
  // `look` tells the classes and the mark of a box, and the classes of a link.
  constructor(svg, look) {
    this.svg = svg;
    this.look = look;
    this.frames = svgElement("g", {});
    this.links = svgElement("g", {});
    this.boxes = svgElement("g", {});
    this.world = svg.appendChild(svgElement("g", {}, this.frames, this.links, this.boxes));
    this.elements = new Map(); // by shape
    this.shapes = new WeakMap(); // by element
    this.scale = 1;
    this.x = 0;
    this.y = 0;
    this.listen();
  }

  show(scene) {
    this.scene = scene;
    this.clear();
  }

  clear() {
    for (const element of this.elements.values()) element.remove();
    this.elements.clear();
  }

  restyle() {
    for (const [shape, element] of this.elements) element.setAttribute("class", this.look.classes(shape));
  }

  makeBox(shape, hasText) {
    const {box, width, height} = shape;
    const isRound = box.style === "port" || box.style === "terminal";
    const element = svgElement("g", {transform: `translate(${shape.x} ${shape.top})`},
      svgElement("rect", {x: -width / 2, width, height, rx: isRound ? height / 2 : 6}));
    if (hasText) {
      element.append(...boxLabels(shape, this.look.mark(box)), svgElement("title", {}, this.look.hint(shape)));
    }
    return (box.isOpen ? this.frames : this.boxes).appendChild(element);
  }

  makeLink(shape, hasText) {
    const element = svgElement("g", {}, svgElement("path", {d: linkPath(shape)}));
    if (hasText) {
      const {label, labelAt: [x, y] = []} = shape.link;
      element.append(...svgLabel(x < 0 ? "label left" : "label", shape.source.x + x, shape.top + y, label));
      element.append(svgElement("title", {}, this.look.hint(shape)));
    }
    return this.links.appendChild(element);
  }

  get size() {
    return this.svg.getBoundingClientRect();
  }

  draw() {
    const hasText = this.scale >= SMALLEST_SCALE_WITH_TEXT;
    if (hasText !== this.hasText) this.clear();
    this.hasText = hasText;
    const {width, height} = this.size;
    const left = (-this.x - STAGE_MARGIN) / this.scale;
    const top = (-this.y - STAGE_MARGIN) / this.scale;
    const right = left + (width + 2 * STAGE_MARGIN) / this.scale;
    const bottom = top + (height + 2 * STAGE_MARGIN) / this.scale;
    const update = shape => {
      const isInSight = shape.right >= left && shape.left <= right && shape.bottom >= top && shape.top <= bottom;
      if (isInSight === this.elements.has(shape)) return;
      if (isInSight) {
        const element = shape.box ? this.makeBox(shape, hasText) : this.makeLink(shape, hasText);
        element.setAttribute("class", this.look.classes(shape));
        this.elements.set(shape, element);
        this.shapes.set(element, shape);
      } else {
        this.elements.get(shape).remove();
        this.elements.delete(shape);
      }
    };
    this.scene.boxes.forEach(update);
    this.scene.links.forEach(update);
    this.world.style.setProperty("--pixel", hasText ? "" : `${1 / this.scale}px`);
    this.world.setAttribute("class", hasText ? "" : "distant");
    this.world.setAttribute("transform", `translate(${this.x} ${this.y}) scale(${this.scale})`);
  }

  // ---- Moving

  get scaleOfWhole() {
    const {width, height} = this.size;
    const scales = [(width - 2 * STAGE_MARGIN) / this.scene.width, (height - 2 * STAGE_MARGIN) / this.scene.height];
    return Math.max(1e-4, Math.min(1, ...scales));
  }

  // Some of the graph always stays in sight.
  moveTo(x, y) {
    const {width, height} = this.size;
    const clamp = (value, extent, room) =>
      Math.max(STAGE_MARGIN - extent * this.scale, Math.min(room - STAGE_MARGIN, value));
    this.x = clamp(x, this.scene.width, width);
    this.y = clamp(y, this.scene.height, height);
    this.draw();
  }

  // The point is on the screen, and stays where it is.
  zoom(factor, x = this.size.width / 2, y = this.size.height / 2) {
    const scale = Math.max(this.scaleOfWhole / 2, Math.min(LARGEST_SCALE, this.scale * factor));
    const ratio = scale / this.scale;
    this.scale = scale;
    this.moveTo(x - (x - this.x) * ratio, y - (y - this.y) * ratio);
  }

  fit() {
    const {width, height} = this.size;
    this.scale = this.scaleOfWhole;
    this.moveTo((width - this.scene.width * this.scale) / 2, (height - this.scene.height * this.scale) / 2);
  }

  // The whole graph if it is legible so, else its top.
  start() {
    const smallestLegible = 0.7;
    if (this.scaleOfWhole >= smallestLegible) return this.fit();
    const {width} = this.size;
    const scaleOfWidth = (width - 2 * STAGE_MARGIN) / this.scene.width;
    const top = [...this.scene.boxes.values()].find(shape => shape.top === 0);
    this.scale = Math.max(smallestLegible, Math.min(1, scaleOfWidth));
    const centre = scaleOfWidth >= smallestLegible / 2 || !top ? this.scene.width / 2 : top.x;
    return this.moveTo(width / 2 - centre * this.scale, STAGE_MARGIN);
  }

  // Moves only if the top of the box is out of sight.
  bringIntoSight(shape) {
    const {width, height} = this.size;
    if (this.scale < 2 * SMALLEST_SCALE_WITH_TEXT) this.scale = 1;
    const x = this.x + shape.x * this.scale;
    const y = this.y + shape.top * this.scale;
    const margin = 2 * STAGE_MARGIN;
    const isBetween = (value, room) => value >= margin / 2 && value <= room - margin;
    const across = isBetween(x, width) ? 0 : width / 2 - x;
    const down = isBetween(y, height) ? 0 : height / 3 - y;
    this.moveTo(this.x + across, this.y + down);
  }

  // ---- The pointer

  shapeAt(target) {
    return this.shapes.get(target.closest(".box, .link"));
  }

  drag(pointers, event) {
    const before = pointers.get(event.pointerId);
    const other = [...pointers].find(([id]) => id !== event.pointerId);
    const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    const slack = 4;
    if (!before || (!this.wasDragged && distance(before, event) < slack)) return;
    this.wasDragged = true;
    pointers.set(event.pointerId, event);
    if (other) {
      const {left, top} = this.size;
      const pivot = other[1];
      this.zoom(distance(event, pivot) / distance(before, pivot) || 1, pivot.clientX - left, pivot.clientY - top);
    } else {
      this.moveTo(this.x + event.clientX - before.clientX, this.y + event.clientY - before.clientY);
    }
  }

  scroll(event) {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 16;
    if (event.ctrlKey || event.metaKey) {
      const {left, top} = this.size;
      const amount = Math.max(-30, Math.min(30, event.deltaY * unit));
      this.zoom(Math.exp(-amount / 100), event.clientX - left, event.clientY - top);
    } else {
      this.moveTo(this.x - event.deltaX * unit, this.y - event.deltaY * unit);
    }
  }

  listen() {
    const pointers = new Map();
    this.svg.addEventListener("pointerdown", event => {
      if (!pointers.size) this.wasDragged = false;
      if (event.button === 0) pointers.set(event.pointerId, event);
    });
    window.addEventListener("pointermove", event => this.drag(pointers, event));
    const release = event => pointers.delete(event.pointerId);
    for (const type of ["pointerup", "pointercancel"]) window.addEventListener(type, release);
    this.svg.addEventListener("wheel", event => this.scroll(event), {passive: false});
    window.addEventListener("resize", () => this.draw());
  }
}
