// Elements are only ever built from nodes and text, so a user's name for a thing stays text.

const SVG_TAGS = new Set(["svg", "polygon", "polyline"]);

/** `el("a.button", {href, onclick, vars: {x: 1}}, ...children)`. The attributes may be left out. */
export function el(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const { vars = {}, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (isGiven(value)) node.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) node.classList.add(...classes);
  setVars(node, vars);
  return fill(node, rest);
}

const isGiven = (value) => value !== false && value !== null && value !== undefined;

export function setVars(node, vars) {
  for (const [name, value] of Object.entries(vars)) node.style.setProperty(`--${name}`, value);
}

/** Replaces the children. The keyboard's focus passes to the new child with the same `data-key`. */
export function fill(node, ...children) {
  const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
  node.replaceChildren(...children.flat(Infinity).filter(isGiven));
  if (key) focusOn(node, key);
  return node;
}

/** Unchanged text is left alone, so that it can be selected and is not announced again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export const focusOn = (node, key) =>
  node.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus();

/** A function that shows a list in `parent`. Rows outlive a refresh, and so do focus and clicks. */
export function keyedList(parent, keyOf, makeRow) {
  let rows = new Map();
  parent.ariaBusy = "true";
  return (items) => {
    parent.ariaBusy = null;
    const old = rows;
    rows = new Map(items.map((item) => [keyOf(item), old.get(keyOf(item)) ?? makeRow(item)]));
    for (const [key, row] of old) if (!rows.has(key)) row.node.remove();
    items.forEach((item, index) => {
      const { node, update } = rows.get(keyOf(item));
      if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index]);
      update?.(item);
    });
  };
}

export const link = (page, params = {}) =>
  `#${page}?${new URLSearchParams(params)}`.replace(/\?$/, "");

export const heading = (title, ...rest) => el("header.heading", el("h1", title), rest);

export const panel = (title, tools, ...content) =>
  el("section.panel", el("header", el("h2", title), tools), content);

export const empty = (title, advice, cure) =>
  el("div.empty", el("strong", title), el("p", advice), cure);

export const table = (columns, body) =>
  el(
    "table",
    el(
      "thead",
      el(
        "tr",
        columns.map((name) => el("th", { scope: "col" }, name)),
      ),
    ),
    body,
  );

export const swatch = (colour) => el("span.swatch", { "data-colour": colour ?? "unknown" });

let toastTimer;

export function toast(text, tone = "") {
  const place = fill(document.querySelector("#toast"), el("p", { class: tone }, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(place), tone ? 10_000 : 4000);
}
