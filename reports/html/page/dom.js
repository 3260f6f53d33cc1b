// Every node of the page is made here. A string always becomes a text node, never markup.

/** With control characters as their pictures, and without those that reorder the text around. */
function visible(text) {
  return String(text)
    .replaceAll("\r\n", "\n")
    .replace(/\x1b\[[\d;]*m/g, "")
    .replace(/[\0-\x08\x0b-\x1f]/g, (c) => String.fromCharCode(0x2400 + c.charCodeAt(0)))
    .replace(/[\u202a-\u202e\u2066-\u2069]/g, "\ufffd");
}

/** Children may be nested in arrays; those that are null, false or "" are left out. */
function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) node.append(child);
    else if (child || child === 0) node.append(visible(child));
  }
  return node;
}

function make(namespace, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElementNS(namespace, tag);
  if (classes.length > 0) node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  return fill(node, children);
}

/** html("a.quiet", {href, click: listener}, "text", ...). The attributes are optional. */
const html = (selector, ...children) => make("http://www.w3.org/1999/xhtml", selector, children);
const svg = (selector, ...children) => make("http://www.w3.org/2000/svg", selector, children);
