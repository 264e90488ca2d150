// A table whose rows the server filters, sorts and pages.
import { capitalised, counted, element, fill } from "./dom.js";
import { TimeControl } from "./time_control.js";
import { View } from "./view.js";

const PAGE_ROWS = 100;
const LONG_CHARACTERS = 60;

export class TableView extends View {
  static title = "Tables";
  static suits = (table) => !table.is_grid;
  static chips = ["start", "end", "ids"];

  #time = new TimeControl(this);
  #caption = element("p", { class: "caption" });
  #rows = element("div", { class: "rows scrolls", tabindex: 0 });
  #range = element("span", { role: "status" });
  #previous = element("button", { onclick: () => this.#turn(-PAGE_ROWS) }, "Previous");
  #next = element("button", { onclick: () => this.#turn(PAGE_ROWS) }, "Next");
  #exports = element("span", { class: "exports" });

  start() {
    const footer = element("div", { class: "footer" }, this.#previous, this.#next, this.#range, this.#exports);
    this.root.append(this.#time.root, this.#caption, this.#rows, footer, this.notices);
    super.start();
  }

  leave() {
    this.#time.stop();
  }

  firstSelection(table) {
    const quantity = table.quantities.find((one) => one.name === table.main_quantity);
    return { data_path: table.path, quantity: quantity?.name, statistic: table.is_series ? quantity.statistic : undefined };
  }

  /** Any change but a turn of the page leads back to the first rows. */
  change(changes) {
    return super.change({ offset: null, ...changes });
  }

  question() {
    return { ...this.selection, show: "rows", limit: PAGE_ROWS };
  }

  drawControls() {
    const { table, selection } = this;
    const quantities = table.quantities.map((quantity) => [quantity.name, quantity.words]);
    const groups = [["", "All"], ...table.groups.map((group) => [group, capitalised(group)])];
    const limit = (name, words) => {
      const oninput = ({ target }) => this.change({ [name]: target.value === "" ? null : target.valueAsNumber });
      return this.field(words, element("input", { name, type: "number", step: "any", value: selection[name], oninput }));
    };
    const onFind = ({ target }) => this.change({ find: target.value.trim() || null });
    const onQuantity = (quantity) => this.restart({ ...this.selection, quantity });
    fill(
      this.controls,
      this.tableSelect(),
      this.field("Id contains", element("input", { name: "find", type: "search", value: selection.find, oninput: onFind })),
      groups.length > 1 && this.select("group", "Kind", groups, selection.group, (group) => this.change({ group })),
      quantities.length > 1 &&
        this.select("quantity", table.is_series ? "Quantity" : "Filter by", quantities, selection.quantity, onQuantity),
      quantities.length > 0 ? [limit("above", "Over"), limit("below", "Under")] : [],
      quantities.length > 0 && this.jobSelect("Subtract", selection.minus_job_id, (id) => this.change({ minus_job_id: id })),
    );
    this.#time.reset();
  }

  draw(answer, isCurrent) {
    const first = this.selection.offset ?? 0;
    const focused = this.#rows.contains(document.activeElement) && document.activeElement.value;
    const head = element("thead", {}, element("tr", {}, answer.columns.map((column) => this.#header(column))));
    const row = (cells) => element("tr", {}, cells.map((text, place) => this.#cell(text, answer.columns[place])));
    const table = element("table", {}, head, element("tbody", {}, answer.rows.map(row)));
    fill(this.#rows, answer.total ? table : element("p", { class: "empty" }, "No row matches."));
    [...head.querySelectorAll("button")].find((button) => button.value === focused)?.focus();

    this.#time.show(answer, isCurrent);
    this.#caption.textContent = answer.title || (this.tables.length === 1 ? this.table.words : "");
    const last = first + answer.rows.length;
    this.#range.textContent = answer.total ? `${counted(first + 1)} to ${counted(last)} of ${counted(answer.total)}` : "";
    this.#previous.hidden = this.#next.hidden = answer.total <= PAGE_ROWS;
    this.#previous.disabled = first === 0;
    this.#next.disabled = last >= answer.total;
    fill(this.#exports, this.host.exportLink && answer.total ? this.#exportLinks() : []);
  }

  #header({ name, words, is_number }) {
    const { descending = false, sort_by = this.table.is_series ? "value" : null } = this.selection;
    const isSorted = sort_by === name;
    const onclick = () => this.change({ sort_by: name, descending: isSorted && !descending });
    const order = isSorted && (descending ? "descending" : "ascending");
    return element("th", { class: is_number && "number", "aria-sort": order }, element("button", { value: name, onclick }, words));
  }

  #cell(text, column) {
    let content = text;
    if (column.name === "job_id" && this.host.jobLink && /^[0-9a-f]{32}$/.test(text)) {
      content = element("a", { href: this.host.jobLink(text) }, text.slice(0, 8));
    } else if (column.name === "id" && this.table.set && this.table.rows_are_elements) {
      const onclick = () => this.viewer.find(text, this.table.set);
      content = element("button", { class: "link", title: "Show it on the map", onclick }, text);
    }
    return element("td", { class: column.is_number ? "number" : text.length > LONG_CHARACTERS && "long" }, content);
  }

  #exportLinks() {
    const formats = { csv: "CSV", xlsx: "Excel", ...(this.table.set && this.table.has_coordinates && { geojson: "GeoJSON" }) };
    const link = ([format, words]) => element("a", { href: this.host.exportLink(this.selection, format) }, words);
    return [element("span", { class: "aside" }, "Export these rows:"), ...Object.entries(formats).map(link)];
  }

  async #turn(rows) {
    await this.change({ offset: Math.max((this.selection.offset ?? 0) + rows, 0) });
    this.#rows.scrollTop = 0;
  }
}
