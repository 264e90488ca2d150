// The viewer of a result: a map, charts and tables. The web page and the MCP App both use it.
import { CellsView } from "./cells_view.js";
import { ChartView } from "./chart_view.js";
import { element, fill, notice } from "./dom.js";
import { MapView } from "./map_view.js";
import { poll } from "./polling.js";
import { TableView } from "./table_view.js";

const VIEWS = { map: MapView, chart: ChartView, cells: CellsView, table: TableView };

/**
 * `host` has `ask(question)`, which answers as entrypoints/web/viewer does. It may also have:
 * `contents`, if it has asked for them; `opening`, the view and selection to begin with, and `remember`, which is
 * told each new one; `exportLink` and `jobLink`; and `isEmbedded`, if there is no page around the viewer.
 */
export async function openViewer(root, host) {
  try {
    return new Viewer(root, host, host.contents ?? (await host.ask({ show: "contents" })));
  } catch (error) {
    fill(root, notice("error", error.message));
    return null;
  }
}

class Viewer {
  #views = {};
  #tabs = {};
  #heading = element("div");
  #panel = element("div", { role: "tabpanel" });
  #current;

  constructor(root, host, contents) {
    this.host = host;
    this.contents = contents;
    const names = Object.keys(VIEWS).filter((name) => contents.tables.some(VIEWS[name].suits));
    if (!names.length) throw new Error("The result has no table that can be shown.");
    for (const [place, name] of names.entries()) {
      const onkeydown = (event) => {
        const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
        if (step) this.#tabs[this.show(names.at((place + step) % names.length)).name].focus();
      };
      this.#tabs[name] = element("button", { role: "tab", onclick: () => this.show(name), onkeydown }, VIEWS[name].title);
    }
    if (host.isEmbedded) this.#drawHeading();
    fill(root, this.#heading, element("div", { class: "tabs", role: "tablist" }, Object.values(this.#tabs)), this.#panel);
    if (names.includes(host.opening?.view)) this.show(host.opening.view, host.opening.selection);
    else this.show(names[0]);
    poll(() => this.#refresh());
  }

  #drawHeading() {
    const { title, warnings } = this.contents;
    fill(this.#heading, element("h2", {}, title), warnings.map((text) => notice("warning", text)));
  }

  /** The web page keeps the result's warnings up to date itself. In a host, that falls to the viewer. */
  async #refresh() {
    if (this.host.isEmbedded && this.contents.is_open) {
      // If this fails, so does the view's own question, which says why.
      const { warnings, is_open } = await this.host.ask({ show: "contents" }).catch(() => this.contents);
      Object.assign(this.contents, { warnings, is_open });
      this.#drawHeading();
    }
    await this.#current.refresh();
  }

  /** Shows a view. Each keeps its own selection while another is shown. */
  show(name, selection) {
    this.#current?.leave();
    const isNew = !this.#views[name];
    this.#current = this.#views[name] ??= new VIEWS[name](this, name, selection);
    for (const [other, tab] of Object.entries(this.#tabs)) {
      tab.setAttribute("aria-selected", other === name);
      tab.tabIndex = other === name ? 0 : -1;
    }
    this.#panel.setAttribute("aria-label", VIEWS[name].title);
    fill(this.#panel, this.#current.root);
    if (isNew) this.#current.start();
    else this.#current.remember();
    return this.#current;
  }

  /** Finds an element on the map. `kind` names its set or its group, such as node or pipe. */
  find(id, kind) {
    if (this.#tabs.map) this.show("map").find(id, kind);
  }
}
