// The live page: all cameras or one, with their health and the latest events.

import { get, poll, route } from "./api.js";
import { el, empty, fill, heading, keyedList, link, panel, setVars, swatch } from "./dom.js";
import { select } from "./forms.js";
import { milliseconds, noCameras, stateBadge, trouble } from "./health.js";
import { Previews } from "./previews.js";
import { outline, shapesOf } from "./shapes.js";
import { duration, outfit, people, when } from "./words.js";

const SHOWN_EVENTS = 60;

export default function live(page) {
  const only = page.params.get("camera");
  const previews = new Previews(page.signal);
  const [summary, grid, log] = [el("p.muted"), el("div.grid"), el("ol.events")];
  const showTiles = keyedList(
    grid,
    (camera) => camera.name,
    (camera) => tile(camera, previews),
  );
  const showEvents = keyedList(log, (event) => event.id, eventRow);
  const kinds = select("events", ["All", "Rules only"], "All", { "aria-label": "Events to show" });
  // The tiles already show each zone's count.
  const isWanted = ({ event, camera, rule }) =>
    (!only || camera === only) && (rule || (kinds.value === "All" && event !== "count"));

  const load = () => Promise.all([route`cameras`, route`events`, route`counts`].map(get));
  poll(page.signal, 1, load, ([all, events, counts]) => {
    const cameras = all.filter(({ name }) => !only || name === only);
    showTiles(cameras.map((camera) => ({ ...camera, counts: counts[camera.name] })));
    showEvents(events.filter(isWanted).slice(0, SHOWN_EVENTS));
    setVars(grid, { columns: cameras.length > 20 ? 6 : Math.ceil(Math.sqrt(cameras.length)) });
    fill(summary, summarised(cameras));
  });

  const tools = only && [
    el("a.button", { href: link("search", { camera: only }) }, "Sightings"),
    el("a.button", { href: link("zones", { camera: only }) }, "Zones"),
    el("a.button", { href: link("live") }, "All cameras"),
  ];
  const nothing = only ? empty("No such camera", "It may have been removed.") : noCameras(page);
  const quiet = empty("No events yet", "They appear when someone enters a zone or crosses a line.");
  return [
    heading(only || "Live", summary, el("div.tools", tools)),
    el(
      "div.split",
      el("div.wall", grid, nothing, legend(page.status.parts)),
      panel("Events", kinds, log, quiet),
    ),
  ];
}

function summarised(cameras) {
  const up = cameras.filter(({ health }) => health.state === "up");
  const inView = up.reduce((sum, { health }) => sum + health.people, 0);
  const working = cameras.length > 1 ? `${up.length} of ${cameras.length} cameras up · ` : "";
  return cameras.length > 0 && `${working}${people(inView)} in view`;
}

function tile({ name }, previews) {
  const [shapes, reason, state, figures] = [
    el("div.layer"),
    el("p.reason"),
    el("span"),
    el("p.figures"),
  ];
  const title = el("a", { href: link("live", { camera: name }), title: name }, name);
  const node = el(
    "article.tile",
    previews.frame(name, shapes, reason),
    el("footer", state, el("h2", title), figures),
  );
  const update = ({ health, settings, counts }) => {
    node.dataset.state = health.state;
    fill(shapes, shapesOf(settings).map(outline), counts && tallies(counts));
    fill(reason, trouble(health));
    fill(state, stateBadge(health));
    fill(
      figures,
      health.state === "up" && [
        el("span", `${health.fps.toFixed(1)} fps`),
        el("span", { title: "95th percentile of latency" }, milliseconds(health.latency_ms?.p95)),
        el("span", `${health.dropped.toLocaleString()} dropped`),
      ],
    );
  };
  return { node, update };
}

function tallies({ zones, lines }) {
  const chip = (kind, name, text) => el("span.chip", { class: kind }, name, el("b", text));
  return el(
    "div.tallies",
    Object.entries(zones).map(([name, count]) =>
      chip("zone", name, count === null ? "–" : people(count)),
    ),
    Object.entries(lines).map(([name, { left, right }]) =>
      chip("line", name, `${left} left · ${right} right`),
    ),
  );
}

function legend(parts) {
  const entry = ([name, colour]) =>
    el("li", el("span.swatch", { vars: { colour } }), name.replace("-", " "));
  return el(
    "ul.legend",
    { "aria-label": "Parts in the overlay" },
    Object.entries(parts).map(entry),
  );
}

function eventRow(event) {
  const { camera, rule, time, upper, lower } = event;
  const clothes = event.clothing === "unknown" ? "clothes unknown" : outfit(event);
  const node = el(
    "li",
    { class: rule && "alert" },
    el("p", rule && el("strong", rule), happened(event)),
    time && when(time),
    el("small", el("a", { href: link("live", { camera }) }, camera), clothes && ` · ${clothes}`),
    (upper || lower) && el("span.pair", swatch(upper), swatch(lower)),
  );
  return { node };
}

function happened({ event, place, direction, count, seconds, reason }) {
  const sentences = {
    enter: () => `Entered ${place}`,
    leave: () =>
      `${reason === "lost" ? "Lost from view in" : "Left"} ${place} after ${duration(seconds)}`,
    dwell: () => `In ${place} for ${duration(seconds)}`,
    cross: () => `Crossed ${place} to the ${direction}`,
    count: () => `${people(count)} in ${place}`,
  };
  return sentences[event]();
}
