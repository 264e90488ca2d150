// A map that pans and zooms, by mouse, touch and keyboard.
import { blankCanvas, element } from "./dom.js";
import { numberText, roundStep } from "./ticks.js";

const REACH_PIXELS = 9;
const CLICK_PIXELS_MAX = 4;
const KEY_PAN_PIXELS = 60;
const ZOOM_STEP = 1.6;
const FIND_SPACING_PIXELS = 45; // On finding a thing, the map zooms in until neighbours lie so far apart.
const REST_MS = 140; // While the map moves, its last painting moves with it. It is painted anew after so long a rest.
const PAINTED_MARGIN = 0.3; // The painting reaches this share beyond each side, so that a pan shows no blank edge.
const MAP_HELP = "The arrow keys pan, plus and minus zoom, 0 shows all, and Enter picks what is nearest to the middle.";

/** Which part of the plane is seen in so many pixels. */
class Frame {
  constructor(centre, scale, width, height) {
    Object.assign(this, { centre, scale, width, height });
  }

  pixelOf([x, y]) {
    return [this.width / 2 + (x - this.centre[0]) * this.scale, this.height / 2 - (y - this.centre[1]) * this.scale];
  }

  placeOf([x, y]) {
    return [this.centre[0] + (x - this.width / 2) / this.scale, this.centre[1] - (y - this.height / 2) / this.scale];
  }

  get box() {
    return [...this.placeOf([0, this.height]), ...this.placeOf([this.width, 0])];
  }
}

export class NetworkMap {
  #painting = element("canvas");
  #painted = null; // The frame of the painting.
  #frame = new Frame([0, 0], 1, 0, 0);
  #isFitted = true; // Until the reader moves it, the map fits the network whatever its size.
  #pointers = new Map();
  #moved = 0;
  #resting = null;
  #isDrawDue = false;
  #tip = element("div", { class: "tip", hidden: true });
  #picked = null;

  /** `onPick` is told a thing or null, and `describe` gives a thing's text. */
  constructor({ onPick, describe, wheelNeedsFocus }) {
    Object.assign(this, { onPick, describe, wheelNeedsFocus });
    this.canvas = element("canvas", {
      tabindex: 0,
      role: "application",
      "aria-label": "Map",
      "aria-description": MAP_HELP,
      onpointerdown: (event) => this.#grab(event),
      onpointermove: (event) => (this.#pointers.has(event.pointerId) ? this.#drag(event) : this.#hover(event)),
      onpointerup: (event) => this.#release(event),
      onpointercancel: (event) => this.#pointers.delete(event.pointerId),
      onpointerleave: () => (this.#tip.hidden = true),
      onwheel: (event) => this.#wheel(event),
      onkeydown: (event) => this.#press(event),
    });
    const button = (sign, words, onclick) => element("button", { title: words, "aria-label": words, onclick }, sign);
    const buttons = [
      button("+", "Zoom in", () => this.#zoom(ZOOM_STEP)),
      button("−", "Zoom out", () => this.#zoom(1 / ZOOM_STEP)),
      button("Fit", "Fit the whole network", () => this.#fit()),
    ];
    this.root = element("div", { class: "map" }, this.canvas, element("div", { class: "zoom" }, buttons), this.#tip);
    const isResized = () => this.root.clientWidth !== this.#frame.width || this.root.clientHeight !== this.#frame.height;
    new ResizeObserver(() => isResized() && this.#resize()).observe(this.root);
  }

  show(network, colouring) {
    Object.assign(this, { network, colouring });
    this.#resize();
  }

  highlight(thing) {
    this.#picked = thing;
    this.#draw();
  }

  goTo(thing) {
    this.#frame.centre = thing.middle;
    this.#frame.scale = Math.max(this.#frame.scale, FIND_SPACING_PIXELS / this.network.spacing);
    this.#isFitted = false;
    this.#paint();
  }

  #resize() {
    if (!this.network || !this.root.clientWidth) return;
    Object.assign(this.#frame, { width: this.root.clientWidth, height: this.root.clientHeight });
    if (this.#isFitted) this.#fit();
    else this.#paint();
  }

  get #fittingScale() {
    const [left, bottom, right, top] = this.network.box;
    const scale = 0.92 * Math.min(this.#frame.width / (right - left), this.#frame.height / (top - bottom));
    return Number.isFinite(scale) ? scale : 1;
  }

  #fit() {
    const [left, bottom, right, top] = this.network.box;
    Object.assign(this.#frame, { centre: [(left + right) / 2, (bottom + top) / 2], scale: this.#fittingScale });
    this.#isFitted = true;
    this.#paint();
  }

  #pan(across, down) {
    const frame = this.#frame;
    frame.centre = frame.placeOf([frame.width / 2 - across, frame.height / 2 - down]);
    this.#isFitted = false;
    this.#tip.hidden = true;
    clearTimeout(this.#resting);
    this.#resting = setTimeout(() => this.#paint(), REST_MS);
    if (this.#isDrawDue) return;
    this.#isDrawDue = true;
    requestAnimationFrame(() => this.#draw());
  }

  /** The place under the pixel stays there. */
  #zoom(factor, pixel = [this.#frame.width / 2, this.#frame.height / 2]) {
    const place = this.#frame.placeOf(pixel);
    const fitting = this.#fittingScale;
    this.#frame.scale = Math.min(Math.max(this.#frame.scale * factor, fitting / 3), fitting * 1e5);
    const [x, y] = this.#frame.pixelOf(place);
    this.#pan(pixel[0] - x, pixel[1] - y);
  }

  #wheel(event) {
    // Inside a conversation the wheel scrolls, until the map has been clicked.
    if (this.wheelNeedsFocus && document.activeElement !== this.canvas && !event.ctrlKey) return;
    event.preventDefault();
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : event.deltaY * 33;
    this.#zoom(Math.exp(-pixels / (event.ctrlKey ? 100 : 350)), [event.offsetX, event.offsetY]);
  }

  #grab(event) {
    this.canvas.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    if (this.#pointers.size === 1) this.#moved = 0;
  }

  #drag(event) {
    const [before, now] = [this.#pointers.get(event.pointerId), [event.offsetX, event.offsetY]];
    const otherFinger = [...this.#pointers.values()].find((pixel) => pixel !== before);
    const apart = (one, other) => Math.hypot(one[0] - other[0], one[1] - other[1]);
    this.#pointers.set(event.pointerId, now);
    this.#moved += apart(before, now);
    if (otherFinger) this.#zoom(apart(now, otherFinger) / apart(before, otherFinger) || 1, otherFinger);
    else this.#pan(now[0] - before[0], now[1] - before[1]);
  }

  #release(event) {
    const wasHeld = this.#pointers.delete(event.pointerId);
    if (wasHeld && this.#moved <= CLICK_PIXELS_MAX) this.onPick(this.#thingAt(event));
  }

  #thingAt({ offsetX, offsetY, pointerType }) {
    const reach = pointerType === "touch" ? 2 * REACH_PIXELS : REACH_PIXELS;
    return this.network?.nearest(this.#frame.placeOf([offsetX, offsetY]), reach / this.#frame.scale);
  }

  #hover(event) {
    const thing = this.#thingAt(event);
    this.canvas.classList.toggle("is-over", Boolean(thing));
    this.#tip.hidden = !thing;
    if (!thing) return;
    this.#tip.textContent = this.describe(thing);
    this.#tip.style.left = `${Math.max(Math.min(event.offsetX + 12, this.#frame.width - this.#tip.offsetWidth - 4), 0)}px`;
    this.#tip.style.top = `${Math.max(event.offsetY - 30, 0)}px`;
  }

  #press(event) {
    const frame = this.#frame;
    const action = {
      ArrowLeft: () => this.#pan(KEY_PAN_PIXELS, 0),
      ArrowRight: () => this.#pan(-KEY_PAN_PIXELS, 0),
      ArrowUp: () => this.#pan(0, KEY_PAN_PIXELS),
      ArrowDown: () => this.#pan(0, -KEY_PAN_PIXELS),
      "+": () => this.#zoom(ZOOM_STEP),
      "=": () => this.#zoom(ZOOM_STEP),
      "-": () => this.#zoom(1 / ZOOM_STEP),
      0: () => this.#fit(),
      Enter: () => this.onPick(this.network.nearest(frame.centre, KEY_PAN_PIXELS / frame.scale)),
      Escape: () => this.onPick(null),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  #paint() {
    clearTimeout(this.#resting);
    const { centre, scale, width, height } = this.#frame;
    if (!width) return;
    const withMargins = (length) => length + 2 * Math.round(length * PAINTED_MARGIN);
    this.#painted = new Frame(centre, scale, withMargins(width), withMargins(height));
    const context = blankCanvas(this.#painting, this.#painted.width, this.#painted.height);
    this.network.paint(context, this.#painted, this.colouring);
    this.#draw();
  }

  #draw() {
    this.#isDrawDue = false;
    if (!this.#painted) return;
    const [frame, painted] = [this.#frame, this.#painted];
    const context = blankCanvas(this.canvas, frame.width, frame.height);
    const growth = frame.scale / painted.scale;
    const [x, y] = frame.pixelOf(painted.placeOf([0, 0]));
    context.drawImage(this.#painting, x, y, painted.width * growth, painted.height * growth);
    if (this.#picked) this.#drawPicked(context);
    this.#drawScale(context);
  }

  #drawPicked(context) {
    const { isLine, points, middle, id } = this.#picked;
    const [x, y] = this.#frame.pixelOf(middle);
    context.beginPath();
    if (isLine) for (const point of points) context.lineTo(...this.#frame.pixelOf(point));
    else context.arc(x, y, 10, 0, 2 * Math.PI);
    Object.assign(context, { strokeStyle: isLine ? "#1f293366" : "#1f2933", lineWidth: isLine ? 11 : 2.5, lineCap: "round" });
    context.stroke();
    context.font = "bold 13px system-ui, sans-serif";
    this.#write(context, id, x + 14, y - 10);
  }

  #drawScale(context) {
    const { metresPerUnit, isSchematic } = this.network;
    const bottom = this.#frame.height - 12;
    context.font = "12px system-ui, sans-serif";
    if (isSchematic) {
      this.#write(context, "A schematic, for want of coordinates", 12, bottom);
      return;
    }
    const pixelsPerUnit = this.#frame.scale / (metresPerUnit ?? 1);
    const length = roundStep(50 / pixelsPerUnit);
    let words = `${numberText(length)} map units`;
    if (metresPerUnit) words = length >= 1000 ? `${numberText(length / 1000)} km` : `${numberText(length)} m`;
    this.#write(context, words, 12, bottom - 5);
    context.fillRect(12, bottom, length * pixelsPerUnit, 2.5);
  }

  #write(context, text, x, y) {
    Object.assign(context, { fillStyle: "#1f2933", strokeStyle: "#fff", lineWidth: 4, lineJoin: "round" });
    context.strokeText(text, x, y);
    context.fillText(text, x, y);
  }
}
