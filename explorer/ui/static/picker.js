// A searchable sheet of grouped entries. Pictures are asked for only as they come into sight.
import { element } from "./dom.js";

const plain = (words) => words.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

function entryButton({ name, about, aliases }, group, hasPicture) {
  const found = element("em", "ax-alias");
  const words = element("span", "", element("b", "", name), element("span", "", about), found);
  const picture = hasPicture ? [element("span", "ax-thumbnail")] : [];
  const button = element("button", "ax-entry", ...picture, words);
  button.dataset.name = name;
  return { button, found, names: [[name, ""], ...aliases], text: `${name} ${about} ${group}` };
}

/** How well the words fit an entry, and under which of its names. A lower rank is better. */
function match({ names, text }, words) {
  const [typed, holdsAll] = [words.join(""), (name) => words.every((w) => name.includes(w))];
  const tests = [(name) => name === typed, (name) => name.startsWith(typed), holdsAll];
  for (const [level, fits] of tests.entries()) {
    const at = names.findIndex(([name]) => fits(plain(name)));
    if (at >= 0) return { rank: 2 * level + (at > 0), name: names[at][0], sets: names[at][1] };
  }
  return holdsAll(text.toLowerCase()) ? { rank: 2 * tests.length, name: names[0][0] } : null;
}

export default {
  render({ model, el }) {
    const choose = (name) => model.send({ kind: "choose", name });
    const groups = model.get("groups").map(([title, entries]) => {
      const made = entries.map((entry) => entryButton(entry, title, model.get("has_pictures")));
      const grid = element("div", "ax-entries", ...made.map(({ button }) => button));
      return { entries: made, root: element("section", "", element("h4", "", title), grid) };
    });
    const entries = groups.flatMap((group) => group.entries);
    const nothing = element("p", "ax-faint", "Nothing matches.");
    const list = element("div", "ax-picker-list", ...groups.map(({ root }) => root), nothing);
    const search = Object.assign(element("input", ""), { placeholder: "Search" });
    const close = Object.assign(element("button", "ax-close", "Close"), { title: "Esc" });
    const heading = element("b", "", model.get("title"));
    const head = element("div", "ax-picker-head", heading, search, close);
    const root = element("div", "ax-picker", head, list);

    let best;
    function filter() {
      // A pasted call, such as A.HorizontalFlip(p=0.5), counts by its name.
      const typed = search.value.replace(/\(.*/, "").replace(/^\s*(\w+\.)+(?=[A-Z])/, "");
      const words = typed.split(/[\s_-]+/).map(plain).filter(Boolean);
      for (const entry of entries) {
        const { name, sets } = (entry.match = match(entry, words)) ?? {};
        entry.button.hidden = !name;
        const isAlias = name && name !== entry.button.dataset.name;
        entry.found.textContent = isAlias ? `For “${name}”${sets ? `: ${sets}` : ""}` : "";
      }
      for (const group of groups) group.root.hidden = group.entries.every((e) => e.button.hidden);
      const left = entries.filter((entry) => entry.match);
      best = words.length ? left.sort((a, b) => a.match.rank - b.match.rank)[0] : null;
      best?.button.scrollIntoView({ block: "nearest" });
      for (const entry of entries) entry.button.classList.toggle("ax-best", entry === best);
      nothing.hidden = left.length > 0;
    }
    search.oninput = filter;
    close.onclick = () => choose(null);
    for (const entry of entries) entry.button.onclick = () => choose(entry.match.name);
    root.onkeydown = (event) => {
      const stops = [search, ...entries.map(({ button }) => button).filter((b) => !b.hidden)];
      const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (event.key === "Escape") choose(null);
      else if (event.key === "Enter" && event.target === search) best?.button.click();
      else if (by) stops[stops.indexOf(event.target) + by]?.focus();
      else return;
      event.preventDefault();
    };

    const inSight = new Set();
    const sight = new IntersectionObserver((changes) => {
      for (const { target, isIntersecting } of changes) {
        inSight[isIntersecting ? "add" : "delete"](target);
      }
      const buttons = entries.map(({ button }) => button).filter((button) => inSight.has(button));
      model.send({ kind: "show", names: buttons.map((button) => button.dataset.name) });
    });
    if (model.get("has_pictures")) for (const { button } of entries) sight.observe(button);
    model.on("msg:custom", ({ name, picture, note, failure }) => {
      const place = entries.find(({ button }) => button.dataset.name === name).button.firstChild;
      const image = Object.assign(element("img", ""), { src: picture ?? "", alt: "" });
      place.replaceChildren(picture ? image : "no picture", element("small", "", note ?? ""));
      place.title = failure ?? "";
    });

    filter();
    el.append(root);
    const shown = new ResizeObserver(() => {
      if (!root.offsetHeight) return;
      search.focus({ preventScroll: true });
      shown.disconnect();
    });
    shown.observe(root);
    return () => {
      sight.disconnect();
      shown.disconnect();
    };
  },
};
