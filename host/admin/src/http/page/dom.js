// Builds elements and calls the API. Text from the job only ever becomes text nodes and attributes.

import { size } from "./format.js";

/** @typedef {Node | string | null | false} Child */
/** @typedef {Record<string, string | number>} Attributes */

/** Spells out the characters that would reorder the text around them, or hide in it. @param {string} text */
export const visible = (text) =>
  text.replace(
    /[\p{Bidi_Control}\u200b\ufeff]|[^\P{Cc}\t\n\r]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes A name that starts with `--` sets that style property.
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, name === "title" ? visible(String(value)) : String(value));
  }
  for (const child of children) if (child) element.append(typeof child === "string" ? visible(child) : child);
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
 * Puts `children` into an element. Text that is unchanged stays selected.
 * @param {string} id
 * @param {Child[]} children
 */
export function show(id, ...children) {
  patch(byId(id), [...html("div", {}, ...children).childNodes]);
}

/**
 * Lets the user keep a list from being refreshed, with a button or by selecting text in it.
 * @param {string} id
 * @param {string} buttonId
 */
export function pausable(id, buttonId) {
  let isPressed = false;
  const press = (/** @type {boolean} */ wanted) => {
    isPressed = wanted;
    byId(buttonId).setAttribute("aria-pressed", `${isPressed}`);
  };
  byId(buttonId).addEventListener("click", () => press(!isPressed));
  const hasSelection = (/** @type {Selection | null} */ selection) =>
    !!selection && !selection.isCollapsed && byId(id).contains(selection.anchorNode);
  return { isOn: () => isPressed || hasSelection(getSelection()), release: () => press(false) };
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

/** Colours JSON without parsing it, so that it stays exactly as it was. @param {string} text */
export const coloured = (text) =>
  text.split(/("(?:[^"\\]|\\.)*"\s*:?)/).flatMap((part, index) => {
    if (index % 2 === 0) return /** @type {Child[]} */ ([part]);
    const isField = part.endsWith(":");
    return [isField && html("wbr"), html("span", { class: isField ? "field" : "text" }, part)];
  });

/** What follows the start of a record. @param {number} bytes Its whole length. */
export const cutMark = (bytes) => html("span", { class: "badge cut" }, `cut short, ${size(bytes)} in all`);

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
