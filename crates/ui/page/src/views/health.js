/** Lists what is wrong with the daemon. It says that all is well only if it knows that. */

/** @import { Figures } from "../types.js" */

import { daemonCommand } from "../commands.js";
import { h } from "../dom.js";
import { minute } from "../format.js";
import { modelProblem, status } from "../status.js";

/** @type {(title: string, text: string) => HTMLElement} */
const problem = (title, text) => h("p", "problem", h("b", {}, `${title}: `), text);

/**
 * @param {Figures | undefined} figures
 * @param {string[]} hookFailures
 */
export function health(figures, hookFailures) {
  const { info, outage, viewError } = status;
  if (outage)
    return [problem("state unknown", "The daemon cannot be asked, so any figures below are out of date.")];
  if (!info || !figures) return [];
  const model = modelProblem();
  const volatile = info.tiers.filter(
    ({ tier, durability }) => tier !== "working" && durability === "volatile",
  );
  const problems = [
    ...(figures.alerts ?? []).map(({ kind, message, since }) =>
      problem(kind.replaceAll("_", " "), `${message} (since ${minute(since)})`),
    ),
    model && problem("model", model),
    info.needs_multilingual_model &&
      problem(
        "model",
        `Most memories are not English, and the model reads only English. See \`${daemonCommand("model", "--help")}\`.`,
      ),
    ...info.tasks.filter(({ failing }) => failing).map(({ name, result }) => problem(`${name} task`, result)),
    ...hookFailures.map((failure) => problem("hooks", failure)),
    ...info.notices.map((notice) => problem("settings", notice)),
    volatile.length > 0 &&
      problem(
        "storage",
        `A restart can lose the memories of these tiers: ${volatile.map(({ tier }) => tier).join(", ")}.`,
      ),
  ].filter(Boolean);
  if (!figures.alerts) return [...problems, h("p", "quiet", "Alerts take an admin's rights.")];
  return problems.length > 0 || viewError ? problems : [h("p", "quiet", "No alerts: all is well.")];
}
