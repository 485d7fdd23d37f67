// A form's controls: which were edited, the body that those make, and the problems that belong beside them.
// A control's name is its path in the body, which is also how the API names it in errors.

const NUMERIC_KINDS = ["whole", "number", "memory"];
const typedInto = new WeakSet();

export function controls(form) {
  return [...form.querySelectorAll("[data-kind]")];
}

export function noteTyping(control) {
  typedInto.add(control);
}

export function initialValue(control) {
  if (control.tagName !== "SELECT") return control.defaultValue;
  return [...control.options].find((option) => option.defaultSelected).value;
}

// Return the sites that were added to a list and those that were taken off it. Sending only these keeps whatever a
// colleague has done to the same list meanwhile.
export function siteEdit(control) {
  const sitesIn = (text) => new Set(text.split(/[\s,;"'[\]]+/).filter(Boolean));
  const before = sitesIn(control.defaultValue);
  const after = sitesIn(control.value);
  return { add: [...after.difference(before)], remove: [...before.difference(after)] };
}

export function isEdited(control) {
  if (control.closest(".field[hidden], [data-left-out]")) return false;
  if ("siteList" in control.dataset) {
    const { add, remove } = siteEdit(control);
    return add.length + remove.length > 0;
  }
  const text = control.value.trim();
  const differs = text !== initialValue(control).trim();
  if (control.tagName === "SELECT") return differs;
  // An emptied box shows the value that stays, unless its value can really be emptied.
  if (!text) return differs && "canBeEmptied" in control.dataset;
  // A value that is typed again counts as chosen, since the one that the box started with may have moved on.
  return differs || typedInto.has(control);
}

export function edited(form) {
  return controls(form).filter(isEdited);
}

export function markEdited(form) {
  for (const control of controls(form)) control.classList.toggle("edited", isEdited(control));
}

// Text goes as it was typed, since the server reads numbers and lists from text and says what is wrong with it.
function valueOf(control) {
  if ("siteList" in control.dataset) {
    return Object.fromEntries(Object.entries(siteEdit(control)).filter(([, sites]) => sites.length > 0));
  }
  const text = control.value.trim();
  const { kind } = control.dataset;
  if (kind === "flag" && text) return text === "true";
  const asNumber = Number(text);
  if (NUMERIC_KINDS.includes(kind) && Number.isFinite(asNumber) && String(asNumber) === text) return asNumber;
  if (kind !== "object") return text;
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

// Return a form's address. A control with `data-in-url` fills the placeholder of its name, such as {name}.
export function urlOf(form) {
  return form.dataset.url.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(form.elements[name].value.trim()));
}

export function hasWholeUrl(form) {
  return [...form.querySelectorAll("[data-in-url]")].every((control) => control.value.trim());
}

export function bodyOf(form) {
  const changed = edited(form).filter((control) => !("inUrl" in control.dataset));
  const body = {};
  for (const control of changed.filter((each) => !each.name.includes("."))) body[control.name] = valueOf(control);
  for (const control of changed.filter((each) => each.name.includes("."))) {
    const [outer, inner] = control.name.split(".");
    if (typeof body[outer] !== "object") body[outer] = asMap(form, outer, body);
    body[outer][inner] = valueOf(control);
  }
  return body;
}

// A body cannot hold both a single value and a map, so the single one is spelt out for the tasks that it reaches.
function asMap(form, name, body) {
  if (!(name in body)) return {};
  let tasks = namesIn(form.elements[name].dataset.reaches);
  if (name === "Memory" && "HarvestingMemory" in body) {
    const harvests = namesIn(form.elements.HarvestingMemory.dataset.tasks);
    tasks = tasks.filter((task) => !harvests.includes(task));
  }
  return Object.fromEntries(tasks.map((task) => [task, body[name]]));
}

export function namesIn(attribute = "") {
  return attribute.split(" ").filter(Boolean);
}

// Return the control that a problem is about. An edited one is preferred, if the path leads to just one.
export function controlFor(form, path) {
  const isRelated = (control) => `${path}.`.startsWith(`${control.name}.`) || control.name.startsWith(`${path}.`);
  const changed = edited(form);
  const exact = changed.find((control) => control.name === path);
  if (exact) return exact;
  const related = changed.filter(isRelated);
  if (related.length === 1) return related[0];
  return controls(form).find((control) => control.name === path);
}

export function showBesideFields(form, errors) {
  const noteOf = (control) => control.parentElement.querySelector(".note");
  for (const control of controls(form)) {
    control.removeAttribute("aria-invalid");
    noteOf(control).replaceChildren();
  }
  for (const error of errors) {
    const control = controlFor(form, error.field);
    if (!control || control.hasAttribute("aria-invalid")) continue;
    control.setAttribute("aria-invalid", "true");
    noteOf(control).textContent = error.message;
    reveal(control);
  }
  // Some boxes answer one refusal, and are out of sight until it comes.
  for (const { code } of errors) form.querySelector(`[data-answers~="${CSS.escape(code)}"]`)?.removeAttribute("hidden");
}

export function reveal(control) {
  control.closest("details")?.setAttribute("open", "");
}
