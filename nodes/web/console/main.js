// Shows the page that the address names: #PAGE?PARAMETERS. A page's work ends with its signal.

import adaptation from "./adaptation.js";
import { get, poll, route, send } from "./api.js";
import cameras from "./cameras.js";
import { el, empty, fill, setText } from "./dom.js";
import { action, button } from "./forms.js";
import live from "./live.js";
import login from "./login.js";
import search from "./search.js";
import zones from "./zones.js";

const PAGES = new Map(Object.entries({ live, search, zones, cameras, adaptation }));
const [main, nav, about, logOut, outage] = ["main", "nav", "#about", "#log-out", "#outage"].map(
  (selector) => document.querySelector(selector),
);
let visit = new AbortController();

async function navigate() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [, wanted, query] = location.hash.match(/^#?(\w*)\??(.*)/);
  const name = PAGES.has(wanted) ? wanted : "live";
  markTab(name);
  const content = await open({ name, params: new URLSearchParams(query), signal }).catch((error) =>
    empty("This page cannot be shown", error.message, button("Try again", navigate)),
  );
  if (signal.aborted) return;
  fill(outage);
  fill(main, content);
  scrollTo(0, 0);
  if (document.activeElement === document.body) main.focus({ preventScroll: true });
}

async function open(page) {
  const session = await get(route`session`);
  page.signal.throwIfAborted();
  const mayView = session.role === "admin" || session.role === "view";
  nav.hidden = about.hidden = !mayView;
  logOut.hidden = !(session.login && mayView);
  if (!mayView) return login(session, navigate);

  const status = await get(route`status`);
  page.signal.throwIfAborted();
  const admin = session.role === "admin";
  const note = el("p.note");
  const show = ({ backend, version, needs_restart }) => {
    setText(about, [!admin && "View only", backend, version].filter(Boolean).join(" · "));
    const waiting = needs_restart.join(", ");
    setText(note, waiting && `Restart the service to apply: ${waiting}.`);
  };
  // Through this every page learns of a restart, an outage or the session's end.
  poll(page.signal, 3, () => get(route`status`), show, status);
  return [note, await PAGES.get(page.name)({ ...page, admin, status })];
}

function markTab(name) {
  for (const tab of nav.children) tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  document.title = `${nav.querySelector("[aria-current]").textContent} · svp`;
}

logOut.onclick = action(() => send("DELETE", route`session`).then(navigate));
addEventListener("hashchange", navigate);
addEventListener("loggedout", navigate);
navigate();
