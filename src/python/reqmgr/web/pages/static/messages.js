// The messages above a preview: refusals, what is still needed, and warnings. Each links to its box if it has one.

import { HOME } from "./api.js";
import { button, element, list, message } from "./dom.js";
import { controlFor, isEdited, reveal } from "./fields.js";
import { warningsOf } from "./many.js";
import { counted, namedProblemText, number } from "./words.js";

const STALE_HEADING = "Nothing was saved, because things have changed since the preview";
// More than these would push the preview out of sight.
const MOST_WARNINGS_UNFOLDED = 3;

// Return whether an error only says that a box which nobody has touched yet must be filled.
export function isStillNeeded(form, error) {
  const control = controlFor(form, error.field);
  return error.code === "required" && control !== undefined && !isEdited(control);
}

export function previewMessages(form, reply, tryAgain) {
  if (reply.status === 401) return signedOut(tryAgain);
  const asItems = (problems) => problems.map((problem) => linked(form, problem));
  if (reply.errors.length > 0 && (reply.status === 0 || reply.status >= 500)) {
    return message("bad", "The preview could not be made", asItems(reply.errors), button("Try again", tryAgain));
  }
  const needed = reply.errors.filter((error) => isStillNeeded(form, error));
  const refusals = reply.errors.filter((error) => !needed.includes(error));
  const warnings = warningsOf(reply);
  const serious = warnings.filter((warning) => !warning.minor);
  const minor = warnings.filter((warning) => warning.minor);
  return [
    refusals.length > 0 && message("bad", "This would be refused", asItems(refusals)),
    needed.length > 0 && message("info", "Still needed", asItems(needed)),
    serious.length > 0 && warningsMessage(asItems(serious)),
    minor.length > 0 && folded(minor, asItems(minor)),
  ];
}

function warningsMessage(items) {
  const rest = items.slice(MOST_WARNINGS_UNFOLDED);
  const summary = element("summary", {}, `${number(rest.length)} more`);
  const more = rest.length > 0 && element("details", { class: "bare" }, summary, list(rest));
  return message("warning", counted(items.length, "warning"), items.slice(0, MOST_WARNINGS_UNFOLDED), more);
}

// Return one line that names the fields of the minor warnings, and opens to show each of them.
function folded(minor, items) {
  const fields = [...new Set(minor.map((warning) => warning.field))].join(", ");
  const summary = element("summary", {}, `Unused or rounded down, which does no harm: ${fields}`);
  return element("details", { class: "minor-warnings message info" }, summary, list(items));
}

export function conflictMessage(lines) {
  const causes = lines.length > 0 ? lines : ["Something that it depends on has changed, such as the jobs' reports."];
  const advice = element("p", {}, "Your edits are kept. Below is what this would do now.");
  return message("warning", STALE_HEADING, causes, advice);
}

export function refusalMessage(reply) {
  if (reply.status === 401) return signedOut();
  if (reply.status === 412) return message("warning", STALE_HEADING);
  return message("bad", "Refused. Nothing has changed", reply.errors.map(namedProblemText));
}

export function noAnswerMessage(reply) {
  const advice = element("p", {}, "Send it again to find out. It cannot be done twice.");
  return [message("bad", "No answer came. It may have been saved", [], advice), reply.status === 401 && signedOut()];
}

function signedOut(tryAgain) {
  const signIn = element("a", { class: "button", href: `${HOME}/`, target: "_blank" }, "Sign in in a new tab");
  return message("bad", "You are signed out", ["Sign in, then try again here."], signIn, tryAgain && button("Try again", tryAgain));
}

function linked(form, problem) {
  const control = controlFor(form, problem.field);
  if (!control) return namedProblemText(problem);
  const link = element("a", { href: `#${control.id}` }, problem.field);
  link.addEventListener("click", (event) => {
    event.preventDefault();
    reveal(control);
    control.focus();
  });
  return [problem.request && `${problem.request}: `, link, `: ${problem.message}`];
}
