// DOM construction. Strings are always inserted as text nodes and are never parsed as HTML.

/** Return the element whose id is `id`. */
export const getElement = (id) => document.getElementById(id);

/**
 * Create an element, hyperscript style: `createElement("button.small", {onclick}, "Undo")`.
 * @param {string} selector The tag name, followed by dot-separated classes.
 * @param {...*} children An optional plain object of properties, then children as for
 *   `setChildren`. A hyphenated property name sets an attribute, unless its value is null.
 */
export function createElement(selector, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  const element = document.createElement(tagName);
  element.classList.add(...classNames.filter(Boolean));
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    if (name === "style") Object.assign(element.style, value);
    else if (!name.includes("-")) element[name] = value;
    else if (value !== null) element.setAttribute(name, value);
  }
  return setChildren(element, ...children);
}

/**
 * Replace the children of `element`, and return it.
 * @param {Element} element
 * @param {...*} children Nested arrays are flattened, and falsy values other than 0 are skipped.
 */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}
