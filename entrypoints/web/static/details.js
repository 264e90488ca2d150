// What is known of the element that is picked on the map: its row, if the map shows records, and its series.
import { Chart } from "./chart.js";
import { capitalised, element, fill, notice } from "./dom.js";

export class Details {
  root = element("aside", { class: "picked", hidden: true, "aria-label": "The picked element" });
  thing = null;
  #view;
  #chart;
  #title = element("h2");
  #row = element("div");
  #choice = element("select", { "aria-label": "Series", onchange: () => this.#showSeries() });
  #notices = element("div");
  #series = []; // For each choice, its table and quantity.
  #answer = null;
  #shownFor = null;
  #turn = 0;

  /** `onTime` is told the position of a time that is clicked in the chart. */
  constructor(view, { onClose, onTime }) {
    this.#view = view;
    this.#chart = new Chart((step) => this.#sharesTimes() && onTime(step));
    const close = element("button", { class: "link", onclick: onClose }, "Close");
    this.root.append(element("header", {}, this.#title, close), this.#row, this.#choice, this.#chart.root, this.#notices);
  }

  show(thing, answer) {
    this.thing = thing;
    this.root.hidden = !thing;
    this.#shownFor = null;
    this.update(answer);
  }

  /** Follows the map. A step of the time slider only moves the chart's mark. */
  update(answer) {
    this.#answer = answer;
    const { thing } = this;
    const { table, selection, viewer } = this.#view;
    const shownFor = JSON.stringify([table.path, selection.quantity, selection.minus_job_id]);
    if (!thing) return;
    if (shownFor === this.#shownFor && !answer.is_open) {
      this.#mark();
      return;
    }
    this.#shownFor = shownFor;
    this.#title.textContent = capitalised(`${thing.kind ?? ""} ${thing.id}`.trim());
    const tables = viewer.contents.tables.filter((one) => one.is_series && one.set === thing.set);
    const withThing = tables.filter((one) => !one.ids || one.ids.includes(thing.id));
    this.#series = withThing.flatMap((one) => one.quantities.map((quantity) => ({ table: one, quantity })));
    const mapped = this.#series.findIndex((one) => one.table === table && one.quantity.name === selection.quantity);
    fill(this.#choice, this.#series.map(({ quantity }, place) => element("option", { selected: place === mapped }, quantity.words)));
    this.#choice.hidden = this.#series.length < 2;
    this.#showSeries();
  }

  async #showSeries() {
    const turn = ++this.#turn;
    const { thing } = this;
    const { host, selection } = this.#view;
    const series = this.#series[this.#choice.selectedIndex];
    const others = selection.minus_job_id ? [selection.minus_job_id] : [];
    const question = { show: "chart", data_path: series?.table.path, quantity: series?.quantity.name, ids: [thing.id] };
    // Until the answers are here, nothing of the element before may stand under the new one's name.
    if (!this.#answer.is_open) {
      this.#chart.root.style.visibility = "hidden";
      fill(this.#row);
    }
    const [row, chart] = await Promise.allSettled([this.#askRow(), series && host.ask({ ...question, other_job_ids: others })]);
    if (turn !== this.#turn) return;
    fill(this.#row, row.value);
    this.#chart.root.hidden = !chart.value;
    this.#chart.root.style.visibility = "";
    if (chart.value) this.#chart.show(chart.value, 220);
    this.#mark();
    fill(
      this.#notices,
      [row, chart].filter((one) => one.reason).map((one) => notice("error", one.reason.message)),
      (chart.value?.warnings ?? []).map((text) => element("p", { class: "aside" }, text)),
    );
  }

  async #askRow() {
    const { table, host } = this.#view;
    const { thing } = this;
    if (table.is_series) return this.#series.length ? null : element("p", { class: "aside" }, "The result has no series for it.");
    const id = table.rows_are_elements ? thing.id : this.#answer.row_ids[thing.position];
    const answer = thing.set === table.set && id != null && (await host.ask({ show: "rows", data_path: table.path, ids: [id] }));
    if (!answer?.total) return element("p", { class: "aside" }, `It has no row in ${table.words}.`);
    const figure = ({ words }, place) => {
      const text = answer.rows[0][place];
      return text !== "" && element("div", {}, element("dt", {}, words), element("dd", {}, text));
    };
    return element("dl", { class: "figures" }, answer.columns.map(figure));
  }

  #sharesTimes() {
    return this.#series[this.#choice.selectedIndex]?.quantity.steps === this.#view.quantity.steps;
  }

  #mark() {
    this.#chart.mark(this.#sharesTimes() ? (this.#answer.step ?? null) : null);
  }
}
