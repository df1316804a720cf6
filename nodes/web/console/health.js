// How a camera's health is shown, on whichever page.

import { el, empty, link } from "./dom.js";
import { select } from "./forms.js";
import { capitalised } from "./words.js";

export const stateBadge = ({ state }) => el("span.badge", { class: state }, capitalised(state));

export const milliseconds = (value) => (value == null ? "–" : `${Math.round(value)} ms`);

/** Why there is no picture, if there is none. */
export const trouble = ({ state, problem }) =>
  capitalised(problem) ||
  { starting: "Starting…", down: "No picture", ended: "The file has ended" }[state];

export const noCameras = ({ admin }) =>
  empty(
    "No cameras yet",
    admin ? "Add one by its RTSP or HTTP address." : "An administrator can add one.",
    admin && el("a.button.primary", { href: link("cameras", { add: "" }) }, "Add a camera"),
  );

/** The camera that the page's address names or else the first, and a control that changes it. */
export function chosenCamera({ name, params }, cameras) {
  const wanted = params.get("camera") || cameras[0].name;
  const camera = cameras.find((each) => each.name === wanted);
  if (!camera) throw new Error(`No camera is named ${wanted}. It may have been removed.`);
  const onchange = ({ target }) => location.assign(link(name, { camera: target.value }));
  const attributes = { "aria-label": "Camera", "data-key": "camera", onchange };
  return [
    camera,
    select(
      "camera",
      cameras.map((each) => each.name),
      camera.name,
      attributes,
    ),
  ];
}
