// Numbers, times and sentences, in the viewer's locale and time zone.

import { el, setText } from "./dom.js";

const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const todays = new Intl.DateTimeFormat(undefined, CLOCK);
const DAY = { month: "short", day: "numeric", ...CLOCK };
const thisYears = new Intl.DateTimeFormat(undefined, DAY);
const older = new Intl.DateTimeFormat(undefined, { year: "numeric", ...DAY });

function spelt(iso) {
  const [date, now] = [new Date(iso), new Date()];
  if (date.toDateString() === now.toDateString()) return todays.format(date);
  return (date.getFullYear() === now.getFullYear() ? thisYears : older).format(date);
}

export const when = (iso) =>
  el("time", { datetime: iso, title: new Date(iso).toString() }, spelt(iso));

// A page may stay open past midnight, when today's times need their day.
setInterval(() => {
  for (const node of document.querySelectorAll("time")) setText(node, spelt(node.dateTime));
}, 60_000);

export function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)}\u00a0s`;
  return seconds < 7200
    ? `${Math.round(seconds / 60)}\u00a0min`
    : `${Math.round(seconds / 3600)}\u00a0h`;
}

/** For a setting, which must not be rounded. */
export function exactDuration(seconds) {
  if (seconds % 60) return `${seconds}\u00a0s`;
  return seconds % 3600 ? `${seconds / 60}\u00a0min` : `${seconds / 3600}\u00a0h`;
}

export const counted = (count, one, many = `${one}s`) =>
  `${count.toLocaleString()} ${count === 1 ? one : many}`;

export const people = (count) => counted(count, "person", "people");

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const outfit = ({ upper, lower, bag }) =>
  [upper && `${upper} top`, lower && `${lower} lower`, bag && "bag"].filter(Boolean).join(", ");
