// The user's choices, which live in the address after `#`.

/**
 * @typedef {"tab" | "side" | "measure" | "own" | "fold" | "observed" | "from" | "to" | "thread"
 *   | "search" | "function" | "inverted" | "zoom" | "sort" | "rows"} Choice
 * @typedef {Partial<Record<Choice, string | number | null>>} Change A null takes the choice back.
 */

/**
 * @param {Choice} name
 * @returns {string} It is empty if the user has not chosen.
 */
export function choice(name) {
  return new URLSearchParams(location.hash.slice(1)).get(name) ?? "";
}

/**
 * @param {Choice} name
 * @returns {number | null}
 */
export function numericChoice(name) {
  const number = Number.parseFloat(choice(name));
  return Number.isFinite(number) ? number : null;
}

/** @param {Change} change */
export function address(change) {
  const choices = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries(change)) {
    if (value === null || value === "") choices.delete(name);
    else choices.set(name, String(value));
  }
  return `#${choices}`;
}

/** @param {Change} change */
export function choose(change) {
  location.hash = address(change);
}

/**
 * A test for the names that the search finds. A name can be pasted as it is, or be a regular expression.
 * @returns {(name: string) => boolean}
 */
export function searchTest() {
  const text = choice("search");
  const contains = (/** @type {string} */ name) => name.toLowerCase().includes(text.toLowerCase());
  try {
    const pattern = new RegExp(text, "i");
    return (name) => contains(name) || pattern.test(name);
  } catch {
    return contains;
  }
}
