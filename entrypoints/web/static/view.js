// What the map, the chart and the table have in common: a selection, its controls, and asking for what it selects.
import { capitalised, element, fill, notice } from "./dom.js";

// Parts of a selection that can come from a model's plot, and have no control in every view.
const CHIP_WORDS = {
  start: "from",
  end: "to",
  group: "only",
  ids: "only",
  below: "under",
  above: "over",
  limit: "at most",
  offset: "skipping",
  bands: "colours at",
  limit_line: "limit",
};

export class View {
  static order = () => 0;

  root = element("div");
  controls = element("div", { class: "controls" });
  notices = element("div", { class: "notices" });
  #chips = element("div", { class: "controls" });
  #wanted = null;
  #asking = null;
  #shown = null;

  constructor(viewer, name, selection) {
    this.viewer = viewer;
    this.host = viewer.host;
    this.name = name;
    this.isOpen = viewer.contents.is_open;
    this.tables = viewer.contents.tables.filter(this.constructor.suits).sort(this.constructor.order);
    const isKnown = this.tables.some((table) => table.path === selection?.data_path);
    this.selection = isKnown ? selection : this.firstSelection(this.tables[0]);
    this.root.append(this.controls, this.#chips);
  }

  get table() {
    return this.tables.find((table) => table.path === this.selection.data_path);
  }

  get quantity() {
    return this.table.quantities.find((quantity) => quantity.name === this.selection.quantity);
  }

  start() {
    this.drawControls();
    this.load();
  }

  leave() {}

  /** Changes parts of the selection. A part that is null is taken out. */
  change(changes) {
    const parts = Object.entries({ ...this.selection, ...changes });
    this.selection = Object.fromEntries(parts.filter(([, value]) => value != null));
    return this.load();
  }

  /** Replaces the selection, and with it the controls. The one in use keeps the focus. */
  restart(selection) {
    const focused = document.activeElement?.name;
    this.selection = selection;
    this.drawControls();
    if (focused) this.controls.querySelector(`[name="${focused}"]`)?.focus();
    return this.change({});
  }

  /** Asks again if a job that is shown was still running when it last asked. */
  async refresh() {
    if (this.isOpen) await this.load({ quietly: true });
  }

  /** One question is under way at a time, and of those that come up meanwhile only the last is asked. */
  load({ quietly = false } = {}) {
    this.#wanted = this.question();
    if (!quietly) {
      this.root.classList.add("is-loading");
      this.#drawChips();
    }
    this.#asking ??= this.#askUntilCurrent();
    return this.#asking;
  }

  async #askUntilCurrent() {
    for (let asked = null; asked !== this.#wanted; ) {
      asked = this.#wanted;
      try {
        const answer = await this.ask(asked);
        this.isOpen = answer.is_open;
        const text = answer.is_open ? JSON.stringify([asked, answer]) : null;
        if (text === null || text !== this.#shown) this.#show(answer, asked === this.#wanted);
        this.#shown = text;
      } catch (error) {
        // What is on the screen belongs to another selection, so it must not stay.
        this.root.classList.add("has-failed");
        this.#shown = null;
        fill(this.notices, notice("error", error.message));
      }
    }
    this.root.classList.remove("is-loading");
    this.#asking = null;
    this.remember();
  }

  #show(answer, isCurrent) {
    this.root.classList.remove("has-failed");
    this.draw(answer, isCurrent);
    fill(this.notices, answer.warnings.map((text) => notice("warning", text)));
  }

  async ask(question) {
    return this.host.ask(question);
  }

  remember() {
    // Browsers limit how often an address may change.
    clearTimeout(this.viewer.remembering);
    this.viewer.remembering = setTimeout(() => this.host.remember?.({ view: this.name, selection: this.selection }), 300);
  }

  #drawChips() {
    const names = this.constructor.chips.filter((name) => this.selection[name] != null);
    const chip = (name) => {
      const words = capitalised(`${CHIP_WORDS[name]} ${[this.selection[name]].flat().join(", ")}`);
      const onclick = () => this.change({ [name]: null });
      return element("button", { class: "chip", title: "Take this condition away", onclick }, words);
    };
    fill(this.#chips, names.map(chip));
  }

  /** `choices` are [value, words], or [words, choices] for a group. */
  select(name, words, choices, value, onchange) {
    const option = ([first, second]) =>
      Array.isArray(second)
        ? element("optgroup", { label: first }, second.map(option))
        : element("option", { value: first, selected: first === (value ?? "") }, second);
    const listener = (event) => onchange(event.target.value || null);
    return this.field(words, element("select", { name, "aria-label": words, onchange: listener }, choices.map(option)));
  }

  field(words, control) {
    return element("label", { class: "field" }, element("span", {}, words), control);
  }

  tableSelect() {
    const choices = this.tables.map((table) => [table.path, table.words]);
    const open = (path) => this.restart(this.firstSelection(this.tables.find((table) => table.path === path)));
    return choices.length > 1 && this.select("table", "Table", choices, this.selection.data_path, open);
  }

  jobSelect(words, value, onchange) {
    const jobs = this.viewer.contents.comparable.map((job) => [job.id, job.words]);
    return jobs.length > 0 && this.select(words, words, [["", "No other job"], ...jobs], value, onchange);
  }
}
