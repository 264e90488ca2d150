// A layer of a reservoir's cells. The server draws it, and says with each picture what else there is to choose.
import { capitalised, element, fill } from "./dom.js";
import { TimeControl } from "./time_control.js";
import { View } from "./view.js";

export class CellsView extends View {
  static title = "Cells";
  static suits = (table) => Boolean(table.is_grid);
  static chips = ["start", "end", "below", "above", "limit", "offset", "bands", "limit_line"];

  #time = new TimeControl(this);
  #picture = element("img");

  start() {
    this.#time.root.hidden = true;
    this.root.append(this.#time.root, element("div", { class: "drawn grid" }, this.#picture), this.notices);
    super.start();
  }

  leave() {
    this.#time.stop();
  }

  firstSelection(table) {
    return { data_path: table.path };
  }

  question() {
    return { ...this.selection, show: "cells" };
  }

  drawControls() {}

  draw(answer, isCurrent) {
    Object.assign(this.#picture, { src: answer.picture, alt: answer.title });
    this.#time.root.hidden = answer.steps === 0;
    this.#time.show(answer, isCurrent);
    if (this.controls.hasChildNodes()) return;
    const layers = [...new Set([...answer.layers, answer.layer])].map((layer) => [layer, capitalised(layer)]);
    fill(
      this.controls,
      this.select("quantity", "Property", answer.quantities.map((name) => [name, name]), answer.quantity, (quantity) => this.change({ quantity })),
      this.select("group", "Layer", layers, answer.layer, (group) => this.change({ group })),
      this.jobSelect("Subtract", this.selection.minus_job_id, (id) => this.change({ minus_job_id: id })),
    );
  }
}
