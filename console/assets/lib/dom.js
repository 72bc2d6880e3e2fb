// Builds elements, and updates a tree in place. Strings only ever become text nodes.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | readonly Child[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | Function>} Props */

/** The handlers that views may set. They must not hold on to elements, which `patch` discards. */
const HANDLERS = [
  "onblur",
  "onchange",
  "onclick",
  "onfocus",
  "oninput",
  "onkeydown",
  "onpointerleave",
  "onpointermove",
  "onsubmit",
];

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Props} [props] Attributes and handlers. `data-key` tells `patch` which element it is.
 * @param {...Child} children
 */
export function h(tag, props = {}, ...children) {
  return fill(document.createElement(tag), props, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Props} [props]
 * @param {...Child} children
 */
export function svg(tag, props = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);
}

/**
 * Gives `root` these children, and keeps every node that it can. So focus, selection, scroll
 * positions and what has been typed outlive a refresh.
 * @param {Element} root
 * @param {Child} children
 */
export function patch(root, children) {
  const focused = document.activeElement;
  patchChildren(root, nodes(children));
  // Moving an element takes the focus from it.
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Props} props
 * @param {Child} children
 */
function fill(element, props, children) {
  for (const [name, value] of Object.entries(props)) {
    if (HANDLERS.includes(name)) Reflect.set(element, name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * An absent child becomes empty text, so that its siblings keep their places when it appears.
 * @param {Child} child
 * @returns {Node[]}
 */
function nodes(child) {
  if (child instanceof Node) return [child];
  if (Array.isArray(child)) return child.flatMap(nodes);
  return [new Text(child === false || child == null ? "" : String(child))];
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element ? node.getAttribute("data-key") : null;
}

/**
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function patchChildren(parent, wanted) {
  const present = [...parent.childNodes];
  const keyed = new Map(present.map((node) => [keyOf(node), node]));
  const unkeyed = present.filter((node) => keyOf(node) === null);
  const next = wanted.map((node) => {
    const key = keyOf(node);
    const old = key === null ? unkeyed.shift() : keyed.get(key);
    keyed.delete(key);
    if (old?.nodeName !== node.nodeName) return node;
    patchNode(old, node);
    return old;
  });
  const kept = new Set(next);
  for (const node of present) if (!kept.has(node)) node.remove();
  next.forEach((node, index) => {
    const there = parent.childNodes[index] ?? null;
    if (there !== node) parent.insertBefore(node, there);
  });
}

/**
 * @param {Node} old
 * @param {Node} wanted
 */
function patchNode(old, wanted) {
  if (!(old instanceof Element && wanted instanceof Element)) {
    if (old.nodeValue !== wanted.nodeValue) old.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    // Whether a <details> is open is for the reader to say.
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
    // A control that has been used no longer follows these attributes by itself.
    if (["value", "checked", "selected"].includes(name)) copyProperty(old, wanted, name);
  }
  for (const name of HANDLERS) copyProperty(old, wanted, name);
  patchChildren(old, [...wanted.childNodes]);
}

/**
 * @param {Element} to
 * @param {Element} from
 * @param {string} name
 */
function copyProperty(to, from, name) {
  const value = Reflect.get(from, name);
  if (Reflect.get(to, name) !== value) Reflect.set(to, name, value);
}
