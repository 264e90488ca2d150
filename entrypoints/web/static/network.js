// The shapes of a result's elements, such as nodes and links: finding them, and painting them on a canvas.

const NO_VALUE_COLOUR = "#b9c1c9";
const LANDMARK_COLOUR = "#52606d";
const SYMBOL_CORNERS = [4, 5, 3, -4, -3, 6]; // A negative count turns the polygon by half a corner.
const WIDTH_FACTORS = [0.6, 3]; // The thinnest and the thickest line, against the median one.
const FEW_MAX = 60;
const ROUND_FROM_PIXELS = 2.2; // Smaller dots are drawn as squares, which look the same and are much quicker.

function middleOf(line) {
  const [one, other] = [line[(line.length - 1) >> 1], line[line.length >> 1]];
  return [(one[0] + other[0]) / 2, (one[1] + other[1]) / 2];
}

function boxOf(points) {
  const box = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of points) {
    box[0] = Math.min(box[0], x);
    box[1] = Math.min(box[1], y);
    box[2] = Math.max(box[2], x);
    box[3] = Math.max(box[3], y);
  }
  return box;
}

function distanceToSegment([x, y], [x0, y0], [x1, y1]) {
  const [across, up] = [x1 - x0, y1 - y0];
  const share = Math.min(Math.max(((x - x0) * across + (y - y0) * up) / (across * across + up * up) || 0, 0), 1);
  return Math.hypot(x - x0 - share * across, y - y0 - share * up);
}

export function paintSymbol(context, [x, y], symbol, radius, colour = LANDMARK_COLOUR) {
  const signed = SYMBOL_CORNERS[symbol % SYMBOL_CORNERS.length];
  const corners = Math.abs(signed);
  const turn = (signed === 4 || signed === -3 ? Math.PI / corners : 0) - Math.PI / 2;
  context.beginPath();
  for (let corner = 0; corner < corners; corner++) {
    const angle = turn + (2 * Math.PI * corner) / corners;
    context.lineTo(x + radius * Math.cos(angle), y + radius * Math.sin(angle));
  }
  context.closePath();
  Object.assign(context, { fillStyle: colour, strokeStyle: "#fff", lineWidth: 2 });
  context.stroke();
  context.fill();
}

export class Network {
  /** Every element that has a place: {set, position, id, kind, points, middle, box, isLine, width, symbol}. */
  things = [];
  /** The kinds that are drawn as symbols, such as tanks and pumps. */
  landmarks = [];

  constructor({ sets, metres_per_unit, schematic }) {
    this.metresPerUnit = metres_per_unit;
    this.isSchematic = schematic;
    for (const [name, set] of Object.entries(sets)) this.#addSet(name, set);
    this.box = boxOf(this.things.flatMap((thing) => thing.points));
    const extent = Math.hypot(this.box[2] - this.box[0], this.box[3] - this.box[1]) || 1;
    const lengths = this.things.filter((thing) => thing.isLine).map(({ box }) => Math.hypot(box[2] - box[0], box[3] - box[1]));
    // How far neighbours usually lie apart, which decides how large things are drawn.
    this.spacing = Float64Array.from(lengths).sort()[lengths.length >> 1] || extent / Math.sqrt(this.things.length);
  }

  #addSet(name, { ids, places, are_lines, widths, groups, main_group }) {
    const kinds = [];
    for (const [group, members] of Object.entries(groups).reverse()) {
      for (const position of members) kinds[position] = group;
    }
    const known = Float64Array.from(widths.filter(Boolean)).sort();
    const usualWidth = known[known.length >> 1];
    for (const [position, place] of places.entries()) {
      if (!place) continue;
      const points = are_lines ? place : [place];
      const kind = kinds[position];
      const factor = Math.min(Math.max(widths[position] / usualWidth || 1, WIDTH_FACTORS[0]), WIDTH_FACTORS[1]);
      const isLandmark = main_group && kind && kind !== main_group;
      if (isLandmark && !this.landmarks.includes(kind)) this.landmarks.push(kind);
      this.things.push({
        set: name,
        position,
        id: ids[position],
        kind,
        points,
        middle: middleOf(points),
        box: boxOf(points),
        isLine: are_lines,
        width: Math.round(factor * 2.5) / 2.5,
        symbol: isLandmark ? this.landmarks.indexOf(kind) : null,
      });
    }
  }

  /** The thing nearest to a place, within a reach. A point wins over the lines that end in it. */
  nearest(place, reach) {
    let best = { thing: null, distance: Infinity };
    for (const thing of this.things) {
      const { box, points } = thing;
      if (place[0] < box[0] - reach || place[0] > box[2] + reach || place[1] < box[1] - reach || place[1] > box[3] + reach) continue;
      const distance = Math.min(...points.map((point, index) => distanceToSegment(place, points[index - 1] ?? point, point)));
      const ranked = thing.isLine && thing.symbol === null ? distance + 0.6 * reach : distance;
      if (distance <= reach && ranked < best.distance) best = { thing, distance: ranked };
    }
    return best.thing;
  }

  /** The things whose ids contain a text, with exact matches first. */
  search(text) {
    const wanted = text.toLowerCase();
    const rank = (thing) => (thing.id === text ? 0 : thing.id.length);
    return this.things.filter((thing) => thing.id.toLowerCase().includes(wanted)).sort((one, other) => rank(one) - rank(other));
  }

  /**
   * Paints what lies in a frame. Things of one colour and width are one path, which is what keeps this quick.
   * `colouring` has the `set` that is coloured, a band or -1 for each of its positions, and the bands' `colours`.
   */
  paint(context, frame, colouring) {
    const [left, bottom, right, top] = frame.box;
    const visible = this.things.filter(({ box }) => box[2] >= left && box[0] <= right && box[3] >= bottom && box[1] <= top);
    const bandOf = (thing) => (thing.set === colouring.set ? colouring.bands[thing.position] : -1);
    const spacing = this.spacing * frame.scale;
    const radius = Math.min(Math.max(spacing / 4.5, 1.3), 5.5);
    const thickness = Math.min(Math.max(spacing / 9, 0.9), 2.4);
    // A few coloured things, or the few of one colour, must not be lost in a large network.
    const counts = colouring.colours.map((_, band) => colouring.bands.filter((one) => one === band).length);
    const areFew = counts.reduce((sum, count) => sum + count) <= FEW_MAX;
    const isRare = (band) => counts[band] <= FEW_MAX;
    const radiusOf = (band) => (isRare(band) ? Math.max(radius, areFew ? 5.5 : 3) : radius);
    const hasLines = visible.some((thing) => thing.isLine);

    const paths = new Map();
    for (const thing of visible) {
      const band = bandOf(thing);
      if (!thing.isLine && (thing.symbol !== null || (band < 0 && hasLines && radius < 3))) continue;
      // Lines go under dots, and the worst band goes on top.
      const order = (thing.isLine ? 0 : 1000) + (band < 0 ? 0 : 100 + (colouring.worstFirst ? -band : band) * 4) + thing.width;
      if (!paths.has(order)) paths.set(order, { path: new Path2D(), band, thing });
      const { path } = paths.get(order);
      if (thing.isLine) this.#addLine(path, thing, frame);
      else this.#addDot(path, frame.pixelOf(thing.middle), band < 0 ? radius / (hasLines ? 2 : 1) : radiusOf(band));
    }
    const paintPath = ({ path, band, thing }) => {
      context.strokeStyle = context.fillStyle = colouring.colours[band] ?? NO_VALUE_COLOUR;
      context.lineWidth = band >= 0 && areFew ? 5 : thickness * thing.width * (band < 0 ? 0.7 : 1.3);
      if (thing.isLine) context.stroke(path);
      else context.fill(path);
      if (!thing.isLine && band >= 0 && areFew) Object.assign(context, { strokeStyle: "#1f2933", lineWidth: 1 }).stroke(path);
    };
    const ordered = [...paths].sort(([one], [other]) => one - other).map(([, path]) => path);
    // The topmost dots go over the landmarks too if they are rare, since low pressures often lie beside a tank or a pump.
    const rareDots = ordered.slice(ordered.findLastIndex(({ band, thing }) => thing.isLine || !isRare(band)) + 1);
    ordered.filter((path) => !rareDots.includes(path)).forEach(paintPath);
    for (const thing of visible.filter(({ symbol }) => symbol !== null)) {
      paintSymbol(context, frame.pixelOf(thing.middle), thing.symbol, radius + 4, colouring.colours[bandOf(thing)]);
    }
    rareDots.forEach(paintPath);

    const rings = new Path2D();
    for (const thing of visible) {
      const isNoted = thing.set === colouring.set && colouring.noted.has(thing.position);
      if (isNoted) this.#addDot(rings, frame.pixelOf(thing.middle), radius + 2);
    }
    Object.assign(context, { strokeStyle: "#1f2933", lineWidth: 1.2 });
    context.stroke(rings);
  }

  #addLine(path, { points }, frame) {
    path.moveTo(...frame.pixelOf(points[0]));
    for (let index = 1; index < points.length; index++) path.lineTo(...frame.pixelOf(points[index]));
  }

  #addDot(path, [x, y], radius) {
    if (radius < ROUND_FROM_PIXELS) {
      path.rect(x - radius, y - radius, 2 * radius, 2 * radius);
    } else {
      path.moveTo(x + radius, y);
      path.arc(x, y, radius, 0, 2 * Math.PI);
    }
  }
}
