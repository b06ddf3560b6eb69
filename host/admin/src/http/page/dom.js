// Builds elements and calls the API. Text from the job only ever becomes text nodes and attributes.

/** @typedef {Node | string | null | false} Child */
/** @typedef {Record<string, string | number>} Attributes */

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes A name that starts with `--` sets that style property.
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, String(value));
  }
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => HTMLElement} */
export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * Makes `element`'s children like `wanted`. Those that can stay do, and so keep their focus.
 * @param {Node} element
 * @param {Node[]} wanted
 */
function patch(element, wanted) {
  for (const surplus of [...element.childNodes].slice(wanted.length)) surplus.remove();
  wanted.forEach((next, index) => {
    const old = element.childNodes[index];
    if (!old) element.appendChild(next);
    else if (old.isEqualNode(next)) return;
    else if (old instanceof HTMLElement && next instanceof HTMLElement && old.tagName === next.tagName) {
      for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of next.attributes) {
        if (name === "style") old.style.cssText = value;
        else old.setAttribute(name, value);
      }
      patch(old, [...next.childNodes]);
    } else old.replaceWith(next);
  });
}

/**
 * Puts `children` into an element, unless the user has selected text there.
 * @param {string} id
 * @param {Child[]} children
 */
export function show(id, ...children) {
  const [element, selection] = [byId(id), getSelection()];
  if (selection && !selection.isCollapsed && element.contains(selection.anchorNode)) return;
  patch(element, [...html("div", {}, ...children).childNodes]);
}

/**
 * Calls `act` with the `data-NAME` of whatever is clicked that has one.
 * @param {string} name
 * @param {(value: string) => void} act
 */
export function onPick(name, act) {
  document.addEventListener("click", ({ target }) => {
    const picked = target instanceof Element ? target.closest(`[data-${name}]`) : null;
    if (picked) act(picked.getAttribute(`data-${name}`) ?? "");
  });
}

/** @param {string} text */
export const nothing = (text) => html("p", { class: "nothing" }, text);

/** @param {string[]} titles @param {Child[][]} rows */
export function table(titles, rows) {
  /** @type {(tag: string, cells: Child[]) => HTMLElement} */
  const row = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));
  return html("table", {}, row("th", titles), ...rows.map((cells) => row("td", cells)));
}

/** Labelled values, without those that are missing. @param {[string, string | null | false][]} pairs */
export const figures = (pairs) =>
  pairs.map(([label, value]) => !!value && html("div", {}, html("dt", {}, label), html("dd", {}, value)));

/** A message of the job's, whose names are in backticks. @param {string} text */
export const prose = (text) =>
  text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));

/**
 * @template T
 * @param {string} path
 * @param {Parameters<JSON["parse"]>[1]} [reviver]
 * @returns {Promise<T>}
 */
export async function api(path, reviver) {
  const url = new URL(`api/${path}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(40_000) });
  const body = JSON.parse(await response.text(), reviver);
  if (!response.ok) throw new Error(body.error);
  return body;
}
