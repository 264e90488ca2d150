// Where an axis has its ticks, and how its numbers, clock times and dates are written.

const DAY_S = 86400;
const MONTH_S = 30.44 * DAY_S;
const MINUTE_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880];

/** The smallest of 1, 2 and 5 times a power of ten that is not less. */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least * (1 - 1e-9));
}

function multiples(low, high, step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, count) => (first + count) * step);
}

export function numberText(value) {
  if (value !== 0 && (Math.abs(value) >= 1e12 || Math.abs(value) < 1e-5)) return String(Number(value.toPrecision(10)));
  return (value + 0).toLocaleString("en", { maximumSignificantDigits: 12, useGrouping: Math.abs(value) >= 10000 });
}

export function numberTicks(low, high, count) {
  return multiples(low, high, roundStep((high - low) / count)).map((at) => ({ at, text: numberText(at) }));
}

function timeStep(seconds) {
  const minutes = MINUTE_STEPS.find((step) => step * 60 >= seconds);
  return minutes ? minutes * 60 : roundStep(seconds / DAY_S) * DAY_S;
}

/** Such as "2016-01-01 12:00". A chart's dates are on their own clock, which is why no time zone applies. */
function dateText(seconds) {
  const text = new Date(Math.round(seconds) * 1000).toISOString().slice(0, 19).replace("T", " ");
  return text.replace(/:00$/, "").replace(/ 00:00$/, "");
}

function clockText(hours) {
  const seconds = Math.round(hours * 3600);
  const time = new Date(seconds * 1000).toISOString().slice(11, 19).replace(/:00$/, "");
  return `day ${Math.floor(seconds / DAY_S) + 1} ${time}`;
}

function dateTicks(low, high, count) {
  const least = (high - low) / count;
  if (least <= MONTH_S / 3) {
    return multiples(low, high, timeStep(least)).map((at) => ({ at, text: dateText(at).split(" ").at(-1) }));
  }
  const months = [1, 2, 3, 6, 12].find((step) => step * MONTH_S >= least) ?? 12 * roundStep(least / (12 * MONTH_S));
  const monthOf = (seconds) => new Date(seconds * 1000).getUTCFullYear() * 12 + new Date(seconds * 1000).getUTCMonth();
  const starts = multiples(monthOf(low), monthOf(high), months).map((month) => Date.UTC(Math.floor(month / 12), month % 12) / 1000);
  return starts.filter((at) => at >= low).map((at) => ({ at, text: dateText(at).slice(0, months < 12 ? 7 : 4) }));
}

function clockTicks(low, high, count) {
  const step = timeStep(((high - low) * 3600) / count) / 3600;
  const text = (at) => clockText(at).replace(/ 00:00$/, "").replace(/^day \d+ /, "");
  return multiples(low, high, step).map((at) => ({ at, text: text(at) }));
}

/** The ticks and the text for the x axis of a chart, as domain/pictures.py describes it. */
export function timeAxis(chart) {
  if (chart.dates) return { ticks: dateTicks, text: dateText, label: "" };
  if (chart.clock) return { ticks: clockTicks, text: clockText, label: "" };
  return { ticks: numberTicks, text: (x) => `${chart.x_label} ${numberText(x)}`, label: `against ${chart.x_label.toLowerCase()}` };
}
