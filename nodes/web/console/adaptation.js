// The AdaptNet page: what one camera has learnt, with freeze, roll back and reset.

import { get, poll, route, send } from "./api.js";
import { el, empty, fill, heading, panel, table, toast } from "./dom.js";
import { button, confirmed, toggle } from "./forms.js";
import { chosenCamera, noCameras } from "./health.js";
import { counted, when } from "./words.js";

const OUTCOMES = { accepted: "Accepted", rejected: "Rejected", rolled_back: "Rolled back" };

const CAUSES = { scene: "The scene changed", user: "By an administrator", reset: "Reset" };
const NETWORKS = { detector: "Detector", parser: "Parser" };
const TEACHING = {
  off: "The parser learns. The detector has no teacher.",
  loading: "The parser learns, and the teacher is loading.",
  ready: "The parser and the detector learn.",
  missing: "Only the parser learns: the teacher could not be downloaded.",
};

const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)} %`);

export default async function adaptation(page) {
  const cameras = await get(route`cameras`);
  if (!cameras.length) return [heading("AdaptNet"), noCameras(page)];
  const [{ name }, picker] = chosenCamera(page, cameras);
  const [tools, body] = [el("div.tools"), el("div.stack.history")];
  let shown;

  function show(history) {
    if (shown === JSON.stringify(history)) return;
    shown = JSON.stringify(history);
    fill(tools, page.admin && controls(name, history, refresh));
    fill(body, overview(history), attemptsPanel(history.attempts));
  }

  const refresh = poll(page.signal, 3, () => get(route`cameras/${name}/adaptation`), show);
  return [heading("AdaptNet", picker, tools), body];
}

function controls(name, { frozen, heads, other_heads }, refresh) {
  const freeze = (wanted) =>
    send("PUT", route`cameras/${name}/adaptation/frozen`, wanted).then(refresh);
  const consequence = `Its newest head is deleted, and the ${heads > 1 ? "one before it" : "base head"} serves.`;
  const rollBack = () =>
    confirmed(`Roll back ${name}?`, consequence, "Roll back", async () => {
      await send("POST", route`cameras/${name}/adaptation/roll-back`).then(refresh);
      toast(`Rolled back ${name}`);
    });
  const reset = () =>
    confirmed(`Reset ${name}?`, "All that it has learnt is deleted.", "Reset", async () => {
      await send("POST", route`cameras/${name}/adaptation/reset`).then(refresh);
      toast(`Reset ${name}`);
    });
  return [
    toggle("Freeze", frozen, freeze, { "data-key": "freeze" }),
    button("Roll back", rollBack, { disabled: !heads, "data-key": "roll-back" }),
    button("Reset", reset, { disabled: !heads && !other_heads, "data-key": "reset" }),
  ];
}

function overview({ enabled, frozen, teacher, serving, heads, other_heads, attempts }) {
  const fact = (label, value, remark) =>
    el("div.panel", el("dt", label), el("dd", value, el("small", remark)));
  const total = (outcome) => attempts.filter((attempt) => attempt.outcome === outcome).length;
  const [state, meaning] = !enabled
    ? ["Off", "The service does not adapt this camera."]
    : frozen
      ? ["Frozen", "The camera keeps the heads it has."]
      : ["On", TEACHING[teacher]];
  const others = other_heads ? `, and ${other_heads} for other weights` : "";
  return el(
    "dl.facts",
    fact("Learning", state, meaning),
    fact(
      "Serving",
      enabled && serving.length ? `Adapted ${serving.join(" and ")}` : "Base heads",
      `${counted(heads, "head")} stored${others}`,
    ),
    fact("Accepted", total("accepted"), "Better on people they were not trained on"),
    fact("Rejected", total("rejected"), "They never served"),
  );
}

function attemptsPanel(attempts) {
  const worst = Math.max(...attempts.flatMap((each) => [each.serving_error, each.candidate_error]));
  const error = (share) =>
    el("td", percent(share), share != null && el("span.bar", { vars: { share: share / worst } }));
  const row = ({ time, outcome, network, cause, serving_error, candidate_error }) =>
    el(
      "tr",
      { class: outcome },
      el("td", when(time)),
      el(
        "td",
        el("span.badge", { class: outcome }, OUTCOMES[outcome]),
        el("div", el("small", NETWORKS[network] ?? CAUSES[cause] ?? NETWORKS.parser)),
      ),
      error(serving_error),
      error(candidate_error),
    );
  return panel(
    "History",
    el(
      "small",
      "Each head's error on held-out people, against the teacher or the still background",
    ),
    table(["Time", "Outcome", "Serving", "Candidate"], el("tbody", attempts.map(row))),
    empty("No attempts yet", "AdaptNet tries a new head once it has seen enough people clearly."),
  );
}
