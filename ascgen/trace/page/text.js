// Elements, and numbers as text.
// Text from the data reaches the page only through append, title and fillText: never as markup.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function button(className, onclick, ...children) {
  return Object.assign(element("button", className, ...children), { onclick });
}

// Three digits that count, or `least` decimals if that is more.
function microseconds(ns, least = 0) {
  const usual = ns > 0 && ns < 10 ? 4 : ns < 1e3 ? 3 : ns < 1e4 ? 2 : 1;
  return `${(ns / 1000).toFixed(Math.max(usual, least))} \u00b5s`;
}

function bytes(size) {
  const unit = [["GB", 1e9], ["MB", 1e6], ["kB", 1e3]].find(([, factor]) => size >= factor);
  return unit ? `${Number((size / unit[1]).toPrecision(3))} ${unit[0]}` : `${size} B`;
}

const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const largest = (items, size) => items.reduce((best, item) => (size(item) > size(best) ? item : best));
