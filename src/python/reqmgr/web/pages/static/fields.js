// A form's controls: which were edited, the body that those make, and the problems that belong beside them.
// A control's name is its path in the body, which is also how the API names it in errors.

function controls(form) {
  return [...form.querySelectorAll("[data-kind]")];
}

function initial(control) {
  if (control.tagName !== "SELECT") return control.defaultValue;
  return [...control.options].find((option) => option.defaultSelected).value;
}

// An emptied control shows the value that stays, unless its value can really be emptied.
function isEdited(control) {
  const text = control.value.trim();
  return text !== initial(control).trim() && (text || !control.placeholder) && !control.closest(".field[hidden]");
}

export function edited(form) {
  return controls(form).filter(isEdited);
}

export function markEdited(form) {
  const changed = new Set(edited(form));
  for (const control of controls(form)) control.classList.toggle("edited", changed.has(control));
}

// Text goes as it was typed, since the server reads numbers and lists from text and says what is wrong with it.
function valueOf(control) {
  const text = control.value.trim();
  const { kind } = control.dataset;
  if (kind === "flag" && text) return text === "true";
  if (["whole", "number", "priority", "memory"].includes(kind) && String(Number(text)) === text) {
    return Number.isFinite(Number(text)) ? Number(text) : text;
  }
  if (kind !== "object") return text;
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

export function bodyOf(form) {
  const changed = edited(form);
  const body = {};
  for (const control of changed.filter((each) => !each.name.includes("."))) body[control.name] = valueOf(control);
  for (const control of changed.filter((each) => each.name.includes("."))) {
    const [outer, inner] = control.name.split(".");
    if (typeof body[outer] !== "object") body[outer] = spread(form.elements[outer], body[outer]);
    body[outer] = { ...body[outer], [inner]: valueOf(control) };
  }
  return body;
}

// A body cannot hold both a single value and a map, so the single one is spelt out for the tasks that it reaches.
function spread(control, value) {
  if (value === undefined) return {};
  return Object.fromEntries(control.dataset.reaches.split(" ").map((task) => [task, value]));
}

// The control that a problem is about: an edited one if its path leads to any.
export function controlFor(form, path) {
  const related = (control) => `${path}.`.startsWith(`${control.name}.`) || control.name.startsWith(`${path}.`);
  const changed = edited(form);
  const candidates = changed.filter(related);
  return (
    changed.find((control) => control.name === path) ??
    (candidates.length === 1 ? candidates[0] : controls(form).find((control) => control.name === path))
  );
}

export function showBesideFields(form, errors) {
  const note = (control) => document.getElementById(`note-${control.name}`);
  for (const control of controls(form)) {
    control.removeAttribute("aria-invalid");
    note(control).replaceChildren();
  }
  for (const error of errors) {
    const control = controlFor(form, error.field);
    if (!control || control.hasAttribute("aria-invalid")) continue;
    control.setAttribute("aria-invalid", "true");
    note(control).textContent = error.message;
    reveal(control);
  }
}

export function reveal(control) {
  control.closest("details")?.setAttribute("open", "");
}
