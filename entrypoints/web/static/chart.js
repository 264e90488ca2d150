// Draws a chart, as domain/pictures.py describes it: panels of curves that share one time axis.
import { blankCanvas, element, fill, swatch } from "./dom.js";
import { numberText, numberTicks, timeAxis } from "./ticks.js";

// Okabe and Ito's colours, which readers with colour blindness can tell apart.
const CURVE_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b6b6b", "#000000"];
const PLOT_MARGIN = { top: 8, right: 14, bottom: 22 };
const DRAG_PIXELS_MIN = 6;
const CHART_HELP = "Drag across it to zoom, and double-click or press Escape to see all. The arrow keys read its values.";

/** The position of the number in an ascending list that is nearest to a value. */
function nearestPlace(numbers, value) {
  let [low, high] = [0, numbers.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (numbers[middle] < value) low = middle;
    else high = middle;
  }
  return value - numbers[low] <= numbers[high] - value ? low : high;
}

export class Chart {
  root = element("div", { class: "chart" });
  #panels = [];
  #zoom = null; // The range of x that the reader has chosen.
  #cursor = null;
  #marked = null;
  #dragStart = null;
  #onChoose;

  /** `onChoose` is told the position of a time that is clicked. */
  constructor(onChoose) {
    this.#onChoose = onChoose;
    new ResizeObserver(() => this.#draw()).observe(this.root);
  }

  show(chart, panelHeight) {
    const lines = chart.panels.flatMap((panel) => panel.curves).filter((curve) => curve.style !== "marks" && curve.x.length);
    const [first, last] = [Math.min(...lines.map(({ x }) => x[0])), Math.max(...lines.map(({ x }) => x.at(-1)))];
    if (first !== this.whole?.[0]) this.#zoom = null; // A running job's series grow, and keep their zoom.
    this.whole = first < last ? [first, last] : [first - 1, first + 1];
    this.times = [...new Set(lines[0]?.x)]; // A curve that is drawn as steps has each time twice.
    this.axis = timeAxis(chart);
    this.panelHeight = panelHeight;
    this.#panels = chart.panels.map((panel, place) => ({ ...(this.#panels[place] ?? this.#newPanel()), ...panel }));
    const parts = this.#panels.map((panel) => panel.parts);
    if (parts.length !== this.root.childElementCount) fill(this.root, parts);
    this.#draw();
  }

  /** Marks one of the stored times, by its position, or none. */
  mark(step) {
    this.#marked = step;
    this.#draw();
  }

  #newPanel() {
    const canvas = element("canvas", {
      tabindex: 0,
      role: "img",
      "aria-description": CHART_HELP,
      onpointerdown: (event) => {
        this.#dragStart = this.#xAt(event);
        canvas.setPointerCapture(event.pointerId);
      },
      onpointermove: (event) => this.#moveCursor(this.#xAt(event)),
      onpointerup: (event) => this.#release(this.#xAt(event)),
      onpointercancel: () => (this.#dragStart = null),
      onpointerleave: (event) => event.pointerType === "mouse" && this.#moveCursor(null),
      ondblclick: () => this.#zoomTo(null),
      onkeydown: (event) => this.#press(event),
    });
    const [title, time, key] = [element("span"), element("output"), element("ul", { class: "key" })];
    const reset = element("button", { class: "link", onclick: () => this.#zoomTo(null) }, "Show all times");
    const heading = element("div", { class: "chart-heading" }, title, reset, time);
    return { canvas, title, time, key, reset, parts: element("div", {}, heading, canvas, key) };
  }

  get #range() {
    return this.#zoom ?? this.whole;
  }

  #xAt(event) {
    const [low, high] = this.#range;
    const share = (event.offsetX - this.left) / (this.right - this.left);
    return low + Math.min(Math.max(share, 0), 1) * (high - low);
  }

  #pixelOf(x) {
    const [low, high] = this.#range;
    return this.left + ((x - low) / (high - low)) * (this.right - this.left);
  }

  #moveCursor(x) {
    this.#cursor = x;
    this.#draw();
  }

  #zoomTo(range) {
    this.#zoom = range;
    this.#draw();
  }

  #release(x) {
    const start = this.#dragStart;
    this.#dragStart = null;
    if (start === null) return;
    this.#cursor = x;
    if (Math.abs(this.#pixelOf(x) - this.#pixelOf(start)) >= DRAG_PIXELS_MIN) this.#zoom = [Math.min(start, x), Math.max(start, x)];
    else this.#onChoose?.(nearestPlace(this.times, x));
    this.#draw();
  }

  #press(event) {
    const place = this.#cursor === null ? (this.#marked ?? -1) : nearestPlace(this.times, this.#cursor);
    const next = { ArrowLeft: place - 1, ArrowRight: place + 1, Home: 0, End: this.times.length - 1 }[event.key];
    if (next !== undefined) this.#moveCursor(this.times[Math.min(Math.max(next, 0), this.times.length - 1)]);
    else if (event.key === "Enter" && place >= 0) this.#onChoose?.(place);
    else if (event.key === "Escape") this.#zoomTo(null);
    else return;
    event.preventDefault();
  }

  #draw() {
    const width = this.root.clientWidth;
    if (!width || !this.#panels.length) return;
    const scales = this.#panels.map((panel) => this.#scaleOf(panel));
    const longest = Math.max(...scales.flatMap((scale) => scale.ticks.map((tick) => tick.text.length)));
    [this.left, this.right] = [14 + 7 * longest, width - PLOT_MARGIN.right];
    const moment = this.#moment();
    for (const [place, panel] of this.#panels.entries()) {
      panel.canvas.style.height = `${this.panelHeight}px`;
      const context = blankCanvas(panel.canvas, width, this.panelHeight);
      this.#drawAxes(context, scales[place]);
      this.#drawCurves(context, panel, scales[place], moment);
      this.#describe(panel, moment);
    }
  }

  /** The stored time of any curve that is nearest to the cursor, or else the marked one. */
  #moment() {
    if (this.#cursor === null) return this.times[this.#marked] ?? null;
    const curves = this.#panels.flatMap((panel) => panel.curves).filter((curve) => curve.style !== "marks" && curve.x.length);
    const near = curves.map(({ x }) => x[nearestPlace(x, this.#cursor)]);
    return near.sort((one, other) => Math.abs(one - this.#cursor) - Math.abs(other - this.#cursor))[0] ?? null;
  }

  /** The positions of a curve's points that are in view, with one more on each side. */
  #inView({ x, style }) {
    if (style === "marks" || !x.length) return [0, x.length - 1];
    const [low, high] = this.#range;
    return [Math.max(nearestPlace(x, low) - 1, 0), Math.min(nearestPlace(x, high) + 1, x.length - 1)];
  }

  #scaleOf(panel) {
    const levels = panel.levels.map((level) => level.at);
    let [low, high] = [Math.min(...levels), Math.max(...levels)];
    for (const curve of panel.curves) {
      const [first, last] = this.#inView(curve);
      for (let place = first; place <= last; place++) {
        const y = curve.y[place];
        if (y !== null && y < low) low = y;
        if (y !== null && y > high) high = y;
      }
    }
    if (low > high) [low, high] = [0, 1];
    const margin = 0.06 * (high - low || Math.abs(high) || 1);
    [low, high] = [low - margin, high + margin];
    const bottom = this.panelHeight - PLOT_MARGIN.bottom;
    const pixelOf = (y) => bottom - ((y - low) / (high - low)) * (bottom - PLOT_MARGIN.top);
    return { bottom, pixelOf, ticks: numberTicks(low, high, this.panelHeight / 36) };
  }

  #drawAxes(context, scale) {
    context.fillStyle = "#e6ebef";
    const offered = this.axis.ticks(...this.#range, Math.max((this.right - this.left) / 70, 5));
    const needed = 12 + Math.max(...offered.map(({ text }) => context.measureText(text).width));
    const stride = offered.length > 1 ? Math.ceil(needed / (this.#pixelOf(offered[1].at) - this.#pixelOf(offered[0].at))) : 1;
    const xTicks = offered.filter((_, place) => place % stride === 0);
    for (const { at } of scale.ticks) context.fillRect(this.left, Math.round(scale.pixelOf(at)), this.right - this.left, 1);
    for (const { at } of xTicks) context.fillRect(Math.round(this.#pixelOf(at)), PLOT_MARGIN.top, 1, scale.bottom - PLOT_MARGIN.top);
    Object.assign(context, { fillStyle: "#52606d", textAlign: "right", textBaseline: "middle" });
    for (const { at, text } of scale.ticks) context.fillText(text, this.left - 6, scale.pixelOf(at));
    context.textAlign = "center";
    for (const { at, text } of xTicks) {
      const furthest = this.right + PLOT_MARGIN.right - context.measureText(text).width / 2;
      context.fillText(text, Math.min(this.#pixelOf(at), furthest), scale.bottom + 13);
    }
  }

  #drawCurves(context, panel, scale, moment) {
    const dot = (x, y, radius) => {
      context.beginPath();
      context.arc(this.#pixelOf(x), scale.pixelOf(y), radius, 0, 2 * Math.PI);
      context.fill();
    };
    context.save();
    context.beginPath();
    context.rect(this.left - 4, 0, this.right - this.left + 8, scale.bottom);
    context.clip();
    context.fillStyle = "#1f293388";
    if (moment !== null) context.fillRect(Math.round(this.#pixelOf(moment)), PLOT_MARGIN.top, 1, scale.bottom);
    context.fillStyle = "#0b5c8f22";
    if (this.#dragStart !== null && this.#cursor !== null) {
      const start = this.#pixelOf(this.#dragStart);
      context.fillRect(start, PLOT_MARGIN.top, this.#pixelOf(this.#cursor) - start, scale.bottom);
    }
    Object.assign(context, { fillStyle: "#a8131f", textAlign: "right", textBaseline: "bottom", lineWidth: 1.8, lineJoin: "bevel" });
    for (const { at, label } of panel.levels) {
      context.fillRect(this.left, Math.round(scale.pixelOf(at)), this.right - this.left, 1);
      context.fillText(label, this.right, scale.pixelOf(at) - 2);
    }
    for (const [number, curve] of panel.curves.entries()) {
      const { x, y } = curve;
      context.strokeStyle = context.fillStyle = this.#colourOf(curve, number);
      const [first, last] = this.#inView(curve);
      const line = new Path2D();
      for (let place = first; place <= last; place++) {
        if (y[place] === null) continue;
        const isStart = place === first || y[place - 1] === null;
        // A value between two gaps would otherwise not show.
        if (curve.style === "marks" || (isStart && y[place + 1] == null)) dot(x[place], y[place], 3);
        else if (isStart) line.moveTo(this.#pixelOf(x[place]), scale.pixelOf(y[place]));
        else line.lineTo(this.#pixelOf(x[place]), scale.pixelOf(y[place]));
      }
      context.setLineDash(curve.style === "dashed" ? [6, 4] : []);
      context.stroke(line);
      const value = this.#valueAt(curve, moment);
      if (value !== null) dot(moment, value, 3.5);
    }
    context.restore();
  }

  #colourOf(curve, number) {
    return curve.style === "marks" ? "#1f2933" : CURVE_COLOURS[number % CURVE_COLOURS.length];
  }

  /** A curve's stored value at exactly this time. Nothing is interpolated. Of a step's two, it is the first. */
  #valueAt({ x, y, style }, moment) {
    if (moment === null || style === "marks" || !x.length) return null;
    const place = nearestPlace(x, moment);
    return x[place] === moment ? y[place] : null;
  }

  #describe(panel, moment) {
    panel.title.textContent = panel.y_label;
    panel.time.textContent = moment === null ? this.axis.label : this.axis.text(moment);
    panel.reset.hidden = !this.#zoom;
    panel.canvas.setAttribute("aria-label", `${panel.y_label} against time`);
    const entry = (curve, number) => {
      const value = this.#valueAt(curve, moment);
      if (curve.style === "marks") return element("li", {}, "● ", curve.label);
      const line = swatch(this.#colourOf(curve, number), "color");
      line.style.borderTopStyle = curve.style === "dashed" ? "dashed" : "solid";
      return element("li", {}, line, curve.label, element("b", {}, value === null ? "" : numberText(value)));
    };
    fill(panel.key, panel.curves.map(entry));
  }
}
