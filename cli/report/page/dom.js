// Making elements. Every text reaches the page through `visible`, as a text node or an attribute that is never a URL.

const SVG = document.getElementById("logo").namespaceURI;

// Control characters, marks that reorder text, and the lone surrogates that stand for bytes which are not UTF-8.
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\udc80-\udcff]/gu;

/** The text with escapes such as \x1b in place of whatever would hide or mislead. */
function visible(text) {
  return String(text).replace(UNSEEN, (character) => {
    const code = character.charCodeAt(0);
    if (character === "\r") return "\\r";
    if (code > 0xff && code < 0xdc80) return `\\u${code.toString(16)}`;
    return `\\x${(code & 0xff).toString(16).padStart(2, "0")}`;
  });
}

/** Replaces the children. Lists are flattened, and null, undefined and false are left out. */
function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child != null && child !== false) element.append(visible(child));
  }
  return element;
}

/** A function is a listener, and `style` is an object, since the page's policy forbids styles as text. */
function dress(element, classes, properties) {
  if (classes.length > 0) element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(properties)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null) element.setAttribute(name, visible(value));
  }
  return element;
}

/** `tag` may carry classes, as "div.row.lit" does. */
function html(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  return fill(dress(document.createElement(name), classes, properties), children);
}

function svg(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  return fill(dress(document.createElementNS(SVG, name), classes, properties), children);
}

function panel(name, title, extras, ...body) {
  return html(
    `section.panel.${name}`,
    { "aria-label": title },
    html("div.panel-head", {}, html("h2", {}, title), extras),
    body,
  );
}

function table(headings, rows) {
  return html(
    "table",
    {},
    html(
      "thead",
      {},
      html(
        "tr",
        {},
        headings.map((heading) => html("th", { scope: "col" }, heading)),
      ),
    ),
    html(
      "tbody",
      {},
      rows.map((cells) =>
        html(
          "tr",
          {},
          cells.map((cell) => html("td", {}, cell)),
        ),
      ),
    ),
  );
}
