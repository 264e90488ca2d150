// Series against time, chosen from a list, with those of another job laid over them.
import { Chart } from "./chart.js";
import { counted, element, fill } from "./dom.js";
import { View } from "./view.js";

const SERIES_AT_FIRST = 3;

export class ChartView extends View {
  static title = "Charts";
  static suits = (table) => table.is_series;
  static chips = ["start", "end", "group", "below", "above", "limit_line"];

  #chart = new Chart();
  #caption = element("p", { class: "caption" });
  #search = element("input", { type: "search", placeholder: "Find", "aria-label": "Find a series", oninput: () => this.#list() });
  #names = element("ul");
  #more = element("p", { class: "aside" });
  #listed = { names: [], total: 0 };
  #drawn = []; // The ids in the chart. Until the reader chooses, the server does.
  #listings = 0;

  start() {
    const names = element("div", { class: "names" }, this.#search, this.#names, this.#more);
    const chart = element("div", {}, element("div", { class: "drawn" }, this.#caption, this.#chart.root), this.notices);
    this.root.append(element("div", { class: "chooser" }, names, chart));
    super.start();
  }

  firstSelection(table) {
    return { data_path: table.path, ...(!table.is_named && { quantity: table.main_quantity, limit: SERIES_AT_FIRST }) };
  }

  question() {
    return { ...this.selection, show: "chart" };
  }

  drawControls() {
    const { table, selection } = this;
    const quantities = table.quantities.map((quantity) => [quantity.name, quantity.words]);
    const onQuantity = (quantity) => this.change({ quantity, ...(this.#drawn.length && { ids: this.#drawn }) });
    const onOverlay = (id) => this.change({ other_job_ids: id && [id] });
    fill(
      this.controls,
      this.tableSelect(),
      quantities.length > 1 && this.select("quantity", "Quantity", quantities, selection.quantity, onQuantity),
      this.jobSelect("Overlay", selection.other_job_ids?.[0], onOverlay),
      selection.minus_job_id ? this.jobSelect("Subtract", selection.minus_job_id, (id) => this.change({ minus_job_id: id })) : null,
    );
    this.#search.value = "";
    this.#drawn = [];
    this.#list();
  }

  draw(answer, isCurrent) {
    this.#caption.textContent = answer.title || (this.table.is_named && this.tables.length === 1 ? this.table.words : "");
    this.#chart.show(answer, answer.panels.length > 1 ? 170 : 340);
    if (isCurrent && String(answer.ids) !== String(this.#drawn)) {
      this.#drawn = answer.ids;
      this.#drawNames();
    }
  }

  async #list() {
    const listing = ++this.#listings;
    const question = { show: "names", data_path: this.selection.data_path, find: this.#search.value.trim() };
    // If this fails, so does the chart's own question, which says why.
    const answer = await this.host.ask(question).catch(() => null);
    if (!answer || listing !== this.#listings) return;
    this.#listed = answer;
    this.#drawNames();
  }

  #drawNames() {
    const { names, total } = this.#listed;
    const focused = this.#names.contains(document.activeElement) && document.activeElement.value;
    // Of a long list, those that are drawn come first.
    const isLong = total > names.length;
    const first = isLong ? this.#drawn.map((id) => names.find((name) => name.id === id) ?? { id }) : [];
    const shown = [...first, ...names.filter((name) => !first.includes(name))];
    const item = ({ id, words }) => {
      const onchange = (event) => this.#toggle(event.target);
      const box = element("input", { type: "checkbox", value: id, checked: this.#drawn.includes(id), onchange });
      return element("li", {}, element("label", {}, box, element("span", {}, id, words ? element("small", {}, words) : null)));
    };
    fill(this.#names, shown.map(item));
    [...this.#names.querySelectorAll("input")].find((box) => box.value === focused)?.focus();
    this.#more.textContent = isLong ? `${counted(total - names.length)} more. Type to find them.` : total ? "" : "None matches.";
  }

  #toggle(box) {
    const ids = box.checked ? [...this.#drawn, box.value] : this.#drawn.filter((id) => id !== box.value);
    if (!ids.length) {
      box.checked = true; // A chart needs one series.
      return;
    }
    this.#drawn = ids;
    const ranking = { at: null, statistic: null, below: null, above: null, group: null, limit: null, offset: null };
    this.change({ ...ranking, ids, ...(this.table.is_named && { quantity: null }) });
  }
}
