// Saves what the viewer shows as a PNG: its canvases, swatches and words, each where it stands.
import { element, freshContext, themed } from "./dom.js";

function copyWords(context, node) {
  const style = getComputedStyle(node.parentElement);
  context.font = `${style.fontWeight} ${style.fontSize} ${style.fontFamily}`;
  Object.assign(context, { fillStyle: style.color, textBaseline: "middle" });
  const bounds = node.parentElement.getBoundingClientRect();
  context.save();
  context.beginPath();
  context.rect(bounds.x, bounds.y, bounds.width, bounds.height);
  context.clip();
  const range = document.createRange();
  for (const { 0: word, index } of node.data.matchAll(/[^\s-]+|-/g)) {
    range.setStart(node, index);
    range.setEnd(node, index + word.length);
    const [place] = range.getClientRects();
    if (place) context.fillText(word, place.x, place.y + place.height / 2);
  }
  context.restore();
}

/** The swatch of the padding, which on screen is a CSS gradient. */
function hatch(context, x, y, side) {
  context.fillStyle = "#969696";
  for (let at = 0; at < side * side; at++) {
    const [across, down] = [at % side, Math.floor(at / side)];
    if ((across + down) % 4 === 0) context.fillRect(x + across, y + down, 1, 1);
  }
}

function copyNode(context, node) {
  if (node instanceof HTMLButtonElement) return;
  if (node instanceof Text) return copyWords(context, node);
  const { x, y, width, height } = node.getBoundingClientRect();
  if (!width || !height) return;
  context.filter = getComputedStyle(node).filter;
  context.fillStyle = getComputedStyle(node).backgroundColor;
  context.fillRect(x, y, width, height);
  if (node instanceof HTMLCanvasElement) context.drawImage(node, x, y, width, height);
  if (node.classList.contains("ax-hatched")) hatch(context, Math.round(x), Math.round(y), width);
  for (const child of node.childNodes) copyNode(context, child);
}

export function saveAsPng(sheet, { name, subject }) {
  // For the copy, tables and the legend unfold what they would scroll.
  sheet.style.setProperty(
    "--ax-panes-height",
    `${sheet.querySelector(".ax-panes").clientHeight}px`,
  );
  sheet.classList.add("ax-unfolded");
  const heading = element("div", "ax-pane-title", [name, subject].filter(Boolean).join(": "));
  sheet.prepend(heading);
  const { x, y, width, height } = sheet.getBoundingClientRect();
  const [canvas, margin] = [element("canvas", ""), 8];
  const context = freshContext(canvas, width + 2 * margin, height + 2 * margin);
  context.fillStyle = themed(sheet, "--ax-ground", "#fff");
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.translate(Math.round(margin - x), Math.round(margin - y));
  copyNode(context, sheet);
  sheet.classList.remove("ax-unfolded");
  heading.remove();
  const stem = subject.replace(/^.*\/|\.\w+$/g, "");
  const download = `${`${name.toLowerCase()} ${stem}`.trim().replaceAll(" ", "-")}.png`;
  Object.assign(element("a", ""), { download, href: canvas.toDataURL() }).click();
}
