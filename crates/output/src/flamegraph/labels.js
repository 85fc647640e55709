// This replaces the function with which inferno's script labels the boxes after each zoom.
// `fitted` in labels.rs makes the same choice for viewers that run no script.
/* exported update_text_for_elements */

const LEAST_LETTERS = 7;
const LETTER_PIXELS = 7.25;
const PADDING_PIXELS = 3;

/**
 * @param {string[]} labels A box's labels, the longest first.
 * @param {number} room How many letters fit in the box.
 * @returns {string}
 */
function fitted(labels, room) {
  const whole = labels.find((label) => [...label].length <= room);
  const letters = [...labels[labels.length - 1]];
  const mark = letters[letters.length - 1] === "~" ? "…~" : "…";
  return whole ?? (room < LEAST_LETTERS ? "" : letters.slice(0, room - mark.length).join("") + mark);
}

/** @param {Iterable<Element>} boxes */
function update_text_for_elements(boxes) {
  const pixels = Number(document.getElementById("frames")?.getAttribute("width"));
  for (const box of boxes) {
    const [rectangle, text] = [box.querySelector("rect"), box.querySelector("text")];
    if (!rectangle || !text) continue;
    const [x, width] = ["x", "width"].map((name) => parseFloat(rectangle.getAttribute(name) ?? ""));
    const name = (box.querySelector("title")?.textContent ?? "").replace(/ \([^(]*\)$/, "");
    const starts = (text.getAttribute("data-starts") ?? "0").split(" ").map(Number);
    const room = Math.floor(((width * pixels) / 100 - PADDING_PIXELS) / LETTER_PIXELS);
    text.setAttribute("x", `${x + (100 * PADDING_PIXELS) / pixels}%`);
    text.textContent = fitted(starts.map((start) => [...name].slice(start).join("")), room);
  }
}
