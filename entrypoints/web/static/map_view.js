// The map of one quantity, with its key, its time slider, its search, and the details of what is picked.
import { Details } from "./details.js";
import { blankCanvas, capitalised, counted, element, fill, swatch } from "./dom.js";
import { NetworkMap } from "./map.js";
import { Network, paintSymbol } from "./network.js";
import { TimeControl } from "./time_control.js";
import { View } from "./view.js";

const KEPT_VALUES_MAX = 2_000_000;
const SUGGESTIONS_MAX = 12;

export class MapView extends View {
  static title = "Map";
  static suits = (table) => table.set !== null;
  static order = (one, other) => one.map_rank - other.map_rank;
  static chips = ["start", "end", "group", "ids", "below", "above", "limit", "offset", "limit_line"];

  #time = new TimeControl(this);
  #details = new Details(this, { onClose: () => this.#pick(null), onTime: (step) => this.#time.goTo(step) });
  #map = new NetworkMap({
    onPick: (thing) => this.#pick(thing),
    describe: (thing) => this.#describe(thing),
    wheelNeedsFocus: this.host.isEmbedded,
  });
  #caption = element("p", { class: "caption" });
  #key = element("ul", { class: "key", "aria-label": "Key" });
  #suggestions = element("datalist", { id: "suggested-ids" });
  #bands = null;
  #shapes = null;
  #network = null;
  #answer = null;
  #seen = new Map(); // Answers by their question, so that going back in time asks nothing.

  start() {
    const stage = element("div", { class: "stage" }, this.#map.root, this.#details.root);
    this.root.append(this.#time.root, this.#caption, this.#key, stage, this.notices);
    super.start();
  }

  leave() {
    this.#time.stop();
  }

  firstSelection(table, name = table.main_quantity) {
    const statistic = table.is_series ? table.quantities.find((quantity) => quantity.name === name).statistic : undefined;
    return { data_path: table.path, quantity: name, statistic };
  }

  question() {
    const { picked, ...selection } = this.selection;
    return { ...selection, show: "map" };
  }

  /** The shapes are fetched once. After that, a question brings only one value for each element. */
  async ask(question) {
    this.#shapes ??= this.host.ask({ show: "shapes" }).catch((error) => {
      this.#shapes = null;
      throw error;
    });
    const key = JSON.stringify(Object.entries(question).sort());
    const [shapes, answer] = await Promise.all([this.#shapes, this.#seen.get(key) ?? this.host.ask(question)]);
    if (this.#seen.size * answer.values.length > KEPT_VALUES_MAX) this.#seen.clear();
    if (!answer.is_open) this.#seen.set(key, answer);
    this.#network ??= new Network(shapes);
    return answer;
  }

  drawControls() {
    const { selection } = this;
    const choice = (table, name) => JSON.stringify([table.path, name]);
    const choices = this.tables.map((table) => [table.words, table.quantities.map(({ name, words }) => [choice(table, name), words])]);
    const search = element("input", {
      name: "find",
      type: "search",
      list: this.#suggestions.id,
      autocomplete: "off",
      oninput: (event) => this.#suggest(event),
      onkeydown: (event) => event.key === "Enter" && this.#search(event.target),
    });
    this.#bands = element("input", { name: "bands", value: selection.bands?.join(", "), onchange: () => this.#setBands() });
    fill(
      this.controls,
      this.select("quantity", "Colour by", choices, choice(this.table, selection.quantity), (value) => this.#colourBy(...JSON.parse(value))),
      this.field("Limits of the colours", this.#bands),
      this.jobSelect("Subtract", selection.minus_job_id, (id) => this.restart({ ...this.selection, minus_job_id: id, bands: null })),
      this.field("Find an id", search),
      this.#suggestions,
    );
    this.#time.reset();
  }

  draw(answer, isCurrent) {
    const isFirst = !this.#answer;
    this.#answer = answer;
    // A value at a limit is in the higher band.
    const bandOf = (value) => (value === null ? -1 : answer.limits.filter((limit) => Number(value) >= limit).length);
    this.#caption.textContent = answer.title;
    this.#drawKey(answer);
    this.#map.show(this.#network, {
      set: answer.set,
      bands: answer.values.map(bandOf),
      colours: answer.key.map((band) => band.colour),
      noted: new Set(answer.noted),
      worstFirst: answer.worst_first,
    });
    this.#bands.placeholder = answer.limits.join(", ");
    this.#time.show(answer, isCurrent);
    if (isFirst && Array.isArray(this.selection.picked)) this.#pick(this.#thing(...this.selection.picked));
    else this.#details.update(answer);
  }

  async find(id, kind) {
    if (!this.#answer) await this.load();
    const thing = this.#network && this.#thing(id, kind);
    if (thing) this.#goTo(thing);
  }

  /** Sets can share ids, so a kind that names a set or a group decides. */
  #thing(id, kind) {
    const named = this.#network.things.filter((thing) => thing.id === id);
    return named.find((thing) => thing.kind === kind || thing.set === kind || thing.set === `${kind}s`) ?? named[0];
  }

  #colourBy(path, name) {
    const table = this.tables.find((one) => one.path === path);
    const { minus_job_id, picked } = this.selection;
    const { step } = this.#answer ?? {};
    const keepsTime = step != null && table.quantities.find((quantity) => quantity.name === name).steps === this.quantity.steps;
    this.restart({ ...this.firstSelection(table, name), minus_job_id, picked, ...(keepsTime && { step, statistic: null }) });
  }

  #setBands() {
    const field = this.#bands;
    const parts = field.value.split(/[,;]\s+|[\s;]+/).filter(Boolean);
    // A comma with no space after it could be a decimal one, unless there are several.
    const isList = parts.length === 1 && parts[0].split(",").length > 2;
    const bands = (isList ? parts[0].split(",") : parts).map(Number);
    const isValid = bands.every(Number.isFinite);
    field.setCustomValidity(isValid ? "" : "Give numbers with a decimal point and spaces between them, such as 0.5 1 2.");
    if (field.reportValidity()) this.change({ bands: bands.length ? bands : null, limit_line: null });
  }

  #suggest(event) {
    const field = event.target;
    field.setCustomValidity("");
    const text = field.value.trim();
    const found = text && this.#network ? this.#network.search(text).slice(0, SUGGESTIONS_MAX) : [];
    fill(this.#suggestions, found.map((thing) => element("option", { value: thing.id }, thing.kind)));
    const isChosenFromList = !event.inputType || event.inputType === "insertReplacementText";
    if (isChosenFromList && found[0]?.id === text) this.#goTo(found[0]);
  }

  /** Where a node and a link share an id, Enter goes from one to the other. */
  #search(field) {
    const found = field.value.trim() && this.#network ? this.#network.search(field.value.trim()) : [];
    const alike = found.filter((thing) => thing.id === found[0].id);
    if (alike.length) this.#goTo(alike[(alike.indexOf(this.#details.thing) + 1) % alike.length]);
    field.setCustomValidity(alike.length ? "" : "Nothing on the map has such an id.");
    field.reportValidity();
  }

  #goTo(thing) {
    this.#pick(thing);
    this.#map.goTo(thing);
  }

  #pick(thing) {
    this.selection.picked = thing ? [thing.id, thing.set] : undefined;
    this.remember();
    this.#map.highlight(thing);
    this.#details.show(thing, this.#answer);
  }

  #describe(thing) {
    const { set, values, row_ids, unit } = this.#answer;
    const name = capitalised(`${thing.kind ?? ""} ${thing.id}`.trim());
    if (thing.set !== set || values[thing.position] === null) return name;
    const row = row_ids[thing.position];
    return `${name}${row ? `, in ${row}` : ""}: ${values[thing.position]} ${unit}`;
  }

  #drawKey({ key, noted }) {
    const band = ({ colour, words, count }) =>
      element("li", {}, swatch(colour), words, element("span", { class: "aside" }, `(${counted(count)})`));
    const landmark = (kind, symbol) => {
      const canvas = element("canvas");
      paintSymbol(blankCanvas(canvas, 14, 14), [7, 7], symbol, 6);
      return element("li", {}, canvas, kind);
    };
    fill(this.#key, key.map(band), noted.length > 0 && element("li", {}, "◯ has a note"), this.#network.landmarks.map(landmark));
  }
}
