// Builds elements. Text only ever goes in as text nodes, so nothing from a result can become markup.

/** An element with attributes, listeners (under names such as onclick) and children. False and null are left out. */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) made.setAttribute(name, value === true ? "" : value);
  }
  fill(made, ...children);
  return made;
}

export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat().filter((child) => child !== false && child != null));
}

export function notice(kind, text) {
  return element("p", { class: `notice ${kind}`, role: kind === "error" && "alert" }, text);
}

export function swatch(colour, property = "background") {
  const made = element("span", { class: "swatch" });
  made.style[property] = colour;
  return made;
}

/** Gives a canvas the screen's resolution, and returns a blank context that counts in CSS pixels. */
export function blankCanvas(canvas, width, height) {
  const ratio = window.devicePixelRatio;
  const [across, down] = [Math.round(width * ratio), Math.round(height * ratio)];
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  const context = canvas.getContext("2d");
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.font = "12px system-ui, sans-serif";
  return context;
}

export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function counted(count) {
  return count.toLocaleString("en");
}
