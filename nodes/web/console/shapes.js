// Zones, lines and ignored areas, drawn over a picture. Points are from 0 to 1, across and down.

import { el } from "./dom.js";

/** A shape is `{kind, name, points}`. An ignored area has no name, and so is given a number. */
export const shapesOf = ({ zones, lines, ignore }) => [
  ...Object.entries(zones).map(([name, points]) => ({ kind: "zone", name, points })),
  ...Object.entries(lines).map(([name, points]) => ({ kind: "line", name, points })),
  ...ignore.map((points, index) => ({
    kind: "ignore",
    name: `Ignored area ${index + 1}`,
    points,
  })),
];

export const centre = (points) =>
  [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);

export const at = ([x, y]) => ({ x, y });

export function outline({ kind, points }) {
  const figure = el(kind === "line" ? "polyline" : "polygon", { points: points.join(" ") });
  return el(
    "svg.outline",
    { class: kind, viewBox: "0 0 1 1", preserveAspectRatio: "none" },
    figure,
  );
}

/** It hangs below the shape, since the people in a zone stand above it. */
export function caption({ kind, name, points }) {
  const lowest = points.reduce((best, point) => (point[1] > best[1] ? point : best));
  return el("span.chip.caption", { class: kind, vars: at(lowest) }, name);
}

/** A line's left and right, as rules and counts name them. */
export function sides({ kind, points }) {
  if (kind !== "line") return [];
  const [[x0, y0], [x1, y1]] = points;
  const vars = { ...at(centre(points)), dx: x1 - x0, dy: y1 - y0 };
  return ["left", "right"].map((side) => el("span.chip.side", { class: side, vars }, side));
}
