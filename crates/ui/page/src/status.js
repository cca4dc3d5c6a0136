/** Checks that the daemon answers, and shows what is wrong in the banner. */

/** @import { Info } from "./types.js" */

import { call, CLOSED, hasCode, pause, UNAUTHENTICATED } from "./api.js";
import { daemonCommand, userCommand } from "./commands.js";
import { empty, find, h, show } from "./dom.js";

const CHECK_MS = 1000;
/** A daemon that takes longer than this to describe itself is shown as not answering. */
const SLOW_MS = 1500;

/** @type {{info?: Info, outage: string, viewError: string}} */
export const status = { outage: "", viewError: "" };
const changes = new EventTarget();

/** @param {Partial<typeof status>} news */
function update(news) {
  Object.assign(status, news);
  const banner = find("#trouble");
  const text = status.outage || status.viewError;
  // A screen reader would read the same text again.
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !text;
  document.body.classList.toggle("outage", Boolean(status.outage));
  changes.dispatchEvent(new Event("change"));
}

/** @type {(listener: () => void, signal: AbortSignal) => void} */
export const onStatus = (listener, signal) => changes.addEventListener("change", listener, { signal });

/** @param {unknown} error */
export function explain(error) {
  const { message } = /** @type {Error} */ (error);
  if (hasCode(error, CLOSED)) return `${message} Run \`${userCommand("ui")}\` again.`;
  return message === "no daemon is running" ? `${message}; \`${daemonCommand("start")}\` starts it` : message;
}

/** @param {unknown} error */
export function report(error) {
  if (!(error instanceof Error) || error.name === "AbortError") return;
  if (!hasCode(error, UNAUTHENTICATED)) return update({ viewError: explain(error) });
  const advice = [h("p", {}, "For a new link, run:"), h("pre", {}, userCommand("ui"))];
  find("main").replaceChildren(empty(error.message, ...advice));
}

export const clearError = () => update({ viewError: "" });

/** Says why memories are found only by their words, if they are. */
export function modelProblem() {
  const { state = "ready", detail } = status.info?.model ?? {};
  const cause = `The embedding model is ${state === "downloading" ? "still downloading" : state}`;
  return (
    state !== "ready" &&
    `${cause}, so memories are matched only by their words${detail ? ` (${detail})` : ""}.`
  );
}

/**
 * Returns an element that shows the model's problem for as long as there is one.
 * @param {AbortSignal} signal
 */
export function modelNotice(signal) {
  const notice = h("p", "notice", modelProblem());
  onStatus(() => show(notice, modelProblem()), signal);
  return notice;
}

export async function monitor() {
  const hung = `The daemon is not answering, so this page may be out of date. If that lasts, run \`${daemonCommand("doctor")}\`.`;
  for (; ; await pause(CHECK_MS)) {
    if (document.hidden) continue;
    const timer = setTimeout(() => update({ outage: hung }), SLOW_MS);
    try {
      update({ info: await call("info"), outage: "" });
    } catch (error) {
      if (hasCode(error, UNAUTHENTICATED)) return report(error);
      update({ outage: explain(error) });
    } finally {
      clearTimeout(timer);
    }
  }
}
