/** The overview shows growth, busy hours, latency, the most recalled memories and alerts. */

/** @import { Analysis, Figures, ViewFactory } from "../types.js" */

import { address, bindParams } from "../address.js";
import { call, hasCode, oneAtATime } from "../api.js";
import { barChart, growthChart } from "../charts.js";
import { daemonCommand, invocation } from "../commands.js";
import { bar, card, h, show } from "../dom.js";
import { clock, counted, day, joinWithDots, preview, megabytes, memories, number } from "../format.js";
import { scopeName, scopeSelection, WITHOUT_HOOK_STATE } from "../scope.js";
import { clearError, onStatus } from "../status.js";
import { health } from "./health.js";
import { firstMemory } from "./welcome.js";

const REFRESH_MS = 5000;
const DAY_MS = 86_400_000;
const PERIODS = { "All time": "", "Last 7 days": 7, "Last 30 days": 30, "Last year": 365 };
const MAX_OPERATIONS = 6;
/** These are the viewer's own requests, which would crowd the agents' requests out of the chart. */
const UNCHARTED = ["watch", "stats", "analytics", "info", "settle"];

/** @type {(name: string, figure: string, detail: string) => HTMLElement} */
const tile = (name, figure, detail) =>
  h("div", "card", h("span", "quiet", name), h("b", {}, figure), h("span", "quiet text", detail));

/** @type {(own: Figures, total: number, analysis: Analysis) => HTMLElement[]} */
function userTiles(own, total, { memories, earlier, sessions, active_days, agents }) {
  return [
    tile(
      "Memories",
      number(memories),
      earlier > 0 || scopeName() ? `of the user's ${number(total)}` : `${number(own.unembedded)} to embed`,
    ),
    tile(
      "Sessions",
      number(sessions),
      joinWithDots(counted(active_days, "active day"), counted(agents.length, "agent")),
    ),
    tile(
      "Stored for the user",
      own.measuring ? "…" : megabytes(own.stored_bytes),
      `${megabytes(own.saved_bytes)} saved by compression`,
    ),
  ];
}

/** @param {Figures} figures */
function daemonTiles({ ram, cache, agents, last_backup }) {
  const others = agents.filter(({ agent }) => agent !== "memoryd-ui");
  return [
    tile("RAM", ram.resident_mb ? `${ram.resident_mb} MB` : "–", `of ${ram.limit_mb} MB`),
    tile(
      "Cache hits",
      cache.hit_rate === null ? "–" : `${Math.round(cache.hit_rate * 100)}%`,
      `of ${counted(cache.hits + cache.misses, "read")}`,
    ),
    tile(
      "Connected",
      number(others.length),
      others
        .slice(0, 2)
        .map(({ agent }) => agent ?? "unnamed")
        .join(", ") || "no agent",
    ),
    tile(
      "Last backup",
      last_backup === null ? "None" : day(last_backup),
      last_backup === null ? daemonCommand("backup") : clock(last_backup),
    ),
  ];
}

/** @type {(analysis: Analysis, since: number | undefined) => [number[], number[]]} */
function growth({ days, earlier }, since) {
  const starts = days.map(({ day }) => new Date(`${day}T00:00`).getTime());
  let total = earlier;
  const totals = days.map(({ writes }) => (total += writes));
  const first = Math.min(since ?? Infinity, (starts[0] ?? Date.now()) - DAY_MS);
  const last = Math.max(since === undefined ? 0 : Date.now(), (starts.at(-1) ?? Date.now()) + DAY_MS);
  return [
    [first, ...starts, last],
    [earlier, ...totals, total],
  ];
}

/** @param {Analysis} analysis */
function ranking({ most_recalled, never_recalled }) {
  const most = most_recalled[0]?.recalls ?? 1;
  const rows = most_recalled.map(({ memory, recalls }) =>
    h(
      "a",
      { href: address("memory", memory.id) },
      h("span", "clipped", preview(memory)),
      h("span", "quiet", `${number(recalls)}×`),
      bar([{ amount: recalls, hue: 1 }], most),
    ),
  );
  return [...rows, h("p", "quiet", `${memories(never_recalled)} never recalled`)];
}

/** @type {ViewFactory} */
export function overview(_subject, signal) {
  const period = h(
    "select",
    { ariaLabel: "Period" },
    ...Object.entries(PERIODS).map(([name, value]) => h("option", { value: `${value}` }, name)),
  );
  const problems = h("div", "stack");
  const [userFigures, daemonFigures] = [h("div", "tiles"), h("div", "tiles")];
  const daemonTitle = h("h2");
  const top = h("div", "stack ranking");
  const total = growthChart("Memories", signal);
  const hours = barChart({ by: "Hour", labels: ["Written", "Read"], isCount: true, namePx: 40 }, signal);
  const latency = barChart(
    { by: "Operation", labels: ["Median", "99th percentile"], isCount: false, namePx: 1 },
    signal,
  );
  const charts = h(
    "div",
    "columns",
    card("Growth", total.element),
    card(scopeName() ? "Busy hours (reads are the whole user's)" : "Busy hours", hours.element),
    h("div", "wide", card("Most recalled", top)),
  );
  /** @type {Figures | undefined} */
  let daemon;
  /** @type {string[]} */
  let hookFailures = [];
  const showHealth = () => show(problems, ...health(daemon, hookFailures));
  const emptyHint = h("div", { className: "card", hidden: true }, firstMemory());
  let readAt = 0;

  const read = oneAtATime(async () => {
    readAt = Date.now();
    const since = period.value ? readAt - Number(period.value) * DAY_MS : undefined;
    const time_zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    const [own, all, analysis] = await Promise.all([
      call("stats", {}, { signal }),
      call("stats", { all_users: true }, { signal }).catch((error) =>
        hasCode(error, "unauthorized") ? null : Promise.reject(error),
      ),
      scopeSelection()
        .then((selection) => call("analytics", { ...selection, since, time_zone, limit: 5 }, { signal }))
        .catch((/** @type {Error} */ error) => error),
    ]);
    hookFailures = await call("hook.failures", {}, { signal });
    daemon = all ?? own;
    showHealth();
    show(
      daemonTitle,
      all
        ? `The whole daemon, with ${counted(all.users, "user")}`
        : `The daemon, as used by ${invocation.user}`,
    );
    show(daemonFigures, ...daemonTiles(daemon));
    // Alerts are shown first, because one of them explains the error if a backend is unreachable.
    if (analysis instanceof Error) throw analysis;
    const { count } = await call("count", { where: WITHOUT_HOOK_STATE }, { signal });
    [charts.hidden, emptyHint.hidden] = [count === 0, count > 0];
    show(userFigures, ...userTiles(own, count, analysis));
    show(top, ...ranking(analysis));
    total.draw(...growth(analysis, since));
    hours.draw(analysis.hours.map(({ writes, reads }, hour) => [`${hour}:00`, writes, reads]));
    const busiest = daemon.operations
      .filter(({ op }) => !UNCHARTED.includes(op))
      .sort((a, b) => b.count - a.count);
    const charted = busiest
      .slice(0, innerWidth < 700 ? 4 : MAX_OPERATIONS)
      .sort((a, b) => a.op.localeCompare(b.op));
    latency.draw(charted.map(({ op, median_ms, p99_ms }) => [op, median_ms, p99_ms]));
  });

  bindParams({ days: period }, read);
  onStatus(showHealth, signal);
  const timer = setInterval(() => document.hidden || read().then(clearError), REFRESH_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  const element = h(
    "div",
    "view",
    h("div", "line", h("h1", {}, "Overview"), period),
    problems,
    h("h2", "text", joinWithDots(`User ${invocation.user}`, scopeName())),
    userFigures,
    charts,
    emptyHint,
    daemonTitle,
    daemonFigures,
    card("Latency, in ms", latency.element),
  );
  // A refresh reads every memory, so it runs on a timer. Writes trigger it only while the store is empty.
  return { element, refresh: async () => (readAt && emptyHint.hidden ? undefined : read()) };
}
