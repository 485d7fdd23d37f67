// Elements are made from text and other elements, never from markup, so that what people typed stays text.

// Children may be nested lists. Those that are false or empty are left out.
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child) parent.append(child);
  }
  return parent;
}

export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return fill(made, children);
}

// Return a long name in pieces, so that it may wrap where a capital starts a word.
export function wrapped(name) {
  return name.split(/(?<=[a-z])(?=[A-Z][a-z])/).map((piece) => [piece, element("wbr", {})]);
}

export function quiet(text) {
  return element("p", { class: "quiet" }, text);
}

export function list(items) {
  return items.length > 0 && element("ul", {}, items.map((item) => element("li", {}, item)));
}

export function message(tone, heading, items = [], ...after) {
  return element("div", { class: `message ${tone}` }, element("b", {}, heading), list(items), after);
}

export function table(classes, headings, rows) {
  const head = element("tr", {}, headings.map((label) => element("th", { scope: "col" }, label)));
  return element("table", { class: classes }, element("thead", {}, head), element("tbody", {}, rows));
}

export function button(label, onClick) {
  const made = element("button", { type: "button" }, label);
  made.addEventListener("click", onClick);
  return made;
}
