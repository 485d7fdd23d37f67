// Shows the reply to a write on many requests: a bulk action, or the undo of one. Each request succeeds or fails by
// itself. The reply lists only the first changes and warnings, and its digests sum up all of them.

import { element, table } from "./dom.js";
import { changeLines, changeList, isListed, outcomeRows, refusedLine } from "./preview.js";
import { afterName, counted, namedProblemText, number, problemText, shown } from "./words.js";

const MOST_WARNINGS_ONE_BY_ONE = 10;

export function isAboutMany(reply) {
  return "digest" in reply;
}

export function previewOfMany({ result, changes, digest, left_out }) {
  const accepted = result.filter((row) => row.ok);
  const refused = result.filter((row) => !row.ok).map((row) => ({ request: row.request, content: refusedLine("refused", reasons(row)) }));
  const count = element("p", {}, element("b", {}, `${acceptedOf(result)} would be accepted.`));
  if (left_out.changes > 0) return [count, digestTable(digest), foldedNames(accepted), outcomeRows(refused)];
  const changesOf = Map.groupBy(changes, (change) => change.request);
  const changed = accepted.map(({ request }) => ({ request, content: changeList(changesOf.get(request) ?? []) || "Nothing would change." }));
  return [count, outcomeRows([...refused, ...changed])];
}

export function noticeOfMany(reply, done) {
  const refusals = reply.result.filter((row) => !row.ok).map((row) => ({ request: row.request, message: reasons(row) }));
  return {
    heading: done.replace(/\.$/, ` ${acceptedOf(reply.result)}.`),
    details: [],
    warnings: [...refusals, ...warningsOf(reply)].map(namedProblemText),
  };
}

// Return each warning of a reply, or the first of each kind if there are many.
export function warningsOf({ warnings, warning_digest, left_out }) {
  if (!warning_digest || warnings.length + left_out.warnings <= MOST_WARNINGS_ONE_BY_ONE) return warnings;
  return warning_digest.map(({ requests, first }) => {
    const request = requests > 1 ? `${counted(requests, "request")}, such as ${first.request}` : first.request;
    return { ...first, request };
  });
}

// Return a reply's changes as lines of plain text, with one for each field if it is about many requests.
export function summaryLines(reply) {
  if (!isAboutMany(reply)) return changeLines(reply.changes);
  return reply.digest
    .filter(isListed)
    .map(({ field, requests, before, after }) => `${field} in ${counted(requests, "request")}: ${values(before)} → ${values(after)}`);
}

function acceptedOf(result) {
  return `${number(result.filter((row) => row.ok).length)} of ${counted(result.length, "request")}`;
}

function reasons({ request, errors }) {
  return afterName(request, errors.map(problemText).join("; "));
}

function digestTable(digest) {
  const row = ({ field, requests, before, after }) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, field),
      element("td", { "data-label": "Requests" }, number(requests)),
      element("td", { "data-label": "Before" }, values(before)),
      element("td", { "data-label": "After" }, element("ins", {}, values(after))),
    );
  return table("digest stacks", ["Field", "Requests", "Before", "After"], digest.filter(isListed).map(row));
}

// Return the few values that a field has, or their range if they are many numbers.
function values({ examples, more, least, most }) {
  if (more && least !== null) return `${number(least)} to ${number(most)}`;
  return examples.map(shown).join("; ") + (more ? "; and others" : "");
}

function foldedNames(accepted) {
  const summary = element("summary", {}, `The ${counted(accepted.length, "accepted request")}`);
  return element("details", { class: "bare" }, summary, element("pre", {}, accepted.map((row) => row.request).join("\n")));
}
