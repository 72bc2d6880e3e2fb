// What the browser remembers. Where it may not, values last as long as the page.

/** @typedef {"token" | "language" | "theme"} Name */

/** @type {Map<Name, string | null>} */
const unsaved = new Map();

/** @param {Name} name */
export function recall(name) {
  if (unsaved.has(name)) return unsaved.get(name) ?? null;
  try {
    return localStorage.getItem(`apogee.${name}`);
  } catch {
    return null;
  }
}

/**
 * @param {Name} name
 * @param {string | null} value
 */
export function remember(name, value) {
  try {
    if (value === null) localStorage.removeItem(`apogee.${name}`);
    else localStorage.setItem(`apogee.${name}`, value);
  } catch {
    unsaved.set(name, value);
  }
}
