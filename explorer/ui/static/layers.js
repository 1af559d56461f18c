// The bar under the picture: a switch and an opacity for each overlay, and the legend.
import { element } from "./dom.js";

const LAYERS = {
  boxes: ["Boxes", 1],
  names: ["Names", 1],
  shapes: ["Shapes", 1],
  mask: ["Mask", 0.2],
  outline: ["Outline", 1],
};
const MOST_LEGEND_ENTRIES = 40;

function labelledSwitch(words, tooltip, changed) {
  const box = Object.assign(element("input", ""), { type: "checkbox", checked: true });
  box.addEventListener("change", changed);
  return [Object.assign(element("label", "", box, words), { title: tooltip }), box];
}

export class Layers {
  constructor(changed) {
    this.opacities = {};
    this.groups = {};
    for (const [name, [words, opacity]] of Object.entries(LAYERS)) {
      const update = () => {
        this.opacities[name] = box.checked ? slider.valueAsNumber : 0;
        changed();
      };
      const [label, box] = labelledSwitch(words, "Show or hide", update);
      const slider = Object.assign(element("input", ""), { type: "range", max: 1, step: 0.05 });
      Object.assign(slider, { value: opacity, title: `${words}: opacity` });
      slider.addEventListener("input", update);
      this.opacities[name] = opacity;
      this.groups[name] = element("span", `ax-layer ax-layer-${name}`, label, slider);
    }
    const [label, box] = labelledSwitch("Source", "Hide it to enlarge the result", changed);
    this.source = box;
    this.groups.source = element("span", "ax-layer ax-layer-source", label);
    this.root = element("div", "ax-layers", ...Object.values(this.groups));
  }

  /** Offers only the switches that have something to switch. */
  offer(pictures) {
    const boxes = pictures.some(({ pane }) => pane.boxes.styles.length);
    const hasNames = ({ pane }) => !pane.clickable && pane.boxes.styles.some(({ named }) => named);
    const names = pictures.some(hasNames);
    const isClass = (region) => region.colour && !region.hatched;
    const mask = pictures.some(({ content }) => content.regions?.classes.some(isClass));
    const source = pictures.some(({ pane }) => pane.isSource);
    const shapes = pictures.some(({ pane }) => pane.shapes);
    const offered = { boxes, names, shapes, mask, outline: mask, source };
    for (const [name, group] of Object.entries(this.groups)) group.hidden = !offered[name];
  }
}

export function legendEntries(panes) {
  const entries = new Map();
  for (const { pane, content } of panes) {
    const listed = [pane.boxes?.styles, pane.shapes?.pens, content?.regions?.classes];
    for (const { name, colour, hatched } of listed.flatMap((list) => list ?? [])) {
      if (name && colour) entries.set(`${name} ${colour}`, { name, colour, hatched });
    }
    if (pane.shapes?.hasHidden) entries.set("hidden", { name: "hidden point", hollow: true });
  }
  const byName = (a, b) => a.name.localeCompare(b.name, undefined, { numeric: true });
  const isMark = ({ hatched, hollow }) => Boolean(hatched || hollow);
  const all = [...entries.values()].sort((a, b) => isMark(a) - isMark(b) || byName(a, b));
  const more = all.length - MOST_LEGEND_ENTRIES;
  return more > 0 ? [...all.slice(0, MOST_LEGEND_ENTRIES), { name: `and ${more} more` }] : all;
}

export function legendItem({ name, colour, hatched, hollow }) {
  if (hollow) return element("span", "", `○ ${name}`);
  const swatch = element("i", hatched ? "ax-hatched" : "");
  if (colour && !hatched) swatch.style.background = colour;
  return element("span", "", swatch, name);
}
