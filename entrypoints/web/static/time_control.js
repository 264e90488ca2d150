// Chooses between a statistic over the whole run and one stored time, and plays the times in turn.
import { element } from "./dom.js";

const STATISTIC_WORDS = { min: "Lowest", mean: "Mean", max: "Highest" };
const PLAY_STEP_MS = 150;

export class TimeControl {
  #view;
  #playing = null;
  #slider = element("input", { type: "range", min: 0, value: 0, "aria-label": "Time", oninput: () => this.#slide() });
  #label = element("output");
  #play = element("button", { class: "play", onclick: () => (this.#playing ? this.stop() : this.#start()) }, "Play");
  #buttons = Object.entries(STATISTIC_WORDS).map(([statistic, words]) =>
    element("button", { value: statistic, onclick: () => this.#choose(statistic) }, words),
  );

  constructor(view) {
    this.#view = view;
    const statistics = element("div", { class: "segments", role: "group", "aria-label": "Over the run" }, this.#buttons);
    this.root = element("div", { class: "time" }, statistics, this.#play, this.#slider, this.#label);
  }

  /** Call this when the table or the quantity has changed. */
  reset() {
    this.stop();
    this.root.hidden = !this.#view.table.is_series;
    this.#slider.max = (this.#view.quantity?.steps ?? 1) - 1;
  }

  /** Shows what an answer is of. The slider is left alone while the reader is ahead of the answers. */
  show(answer, isCurrent) {
    const isMoment = answer.step != null;
    const { statistic, start, end } = this.#view.selection;
    if (answer.steps) this.#slider.max = answer.steps - 1;
    if (isMoment && isCurrent) this.#slider.value = answer.step;
    this.#label.textContent = answer.time ?? (start != null || end != null ? "a window" : "whole run");
    this.#slider.setAttribute("aria-valuetext", this.#label.textContent);
    this.#slider.classList.toggle("is-idle", !isMoment);
    for (const button of this.#buttons) button.setAttribute("aria-pressed", !isMoment && button.value === statistic);
  }

  goTo(step) {
    return this.#view.change({ step, at: null, statistic: null, start: null, end: null });
  }

  stop() {
    this.#playing = null;
    this.#play.textContent = "Play";
  }

  #choose(statistic) {
    this.stop();
    this.#view.change({ statistic, step: null, at: null });
  }

  #slide() {
    this.stop();
    this.goTo(this.#slider.valueAsNumber);
  }

  async #start() {
    const turn = (this.#playing = Symbol());
    this.#play.textContent = "Pause";
    const last = Number(this.#slider.max);
    const first = this.#slider.valueAsNumber < last ? this.#slider.valueAsNumber : 0;
    for (let step = first; step <= last && this.#playing === turn; step++) {
      await Promise.all([this.goTo(step), new Promise((resolve) => setTimeout(resolve, PLAY_STEP_MS))]);
    }
    if (this.#playing === turn) this.stop();
  }
}
