// A searchable sheet of grouped entries. Pictures are asked for only as they come into sight.
import { element } from "./dom.js";

function entryButton({ name, about }, group, hasPicture) {
  const words = element("span", "", element("b", "", name), element("span", "", about));
  const picture = hasPicture ? [element("span", "ax-thumbnail")] : [];
  const button = element("button", "ax-entry", ...picture, words);
  button.dataset.name = name;
  return { button, name: name.toLowerCase(), text: `${name} ${about} ${group}`.toLowerCase() };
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
      const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
      for (const { button, text } of entries) button.hidden = !words.every((w) => text.includes(w));
      for (const group of groups) group.root.hidden = group.entries.every((e) => e.button.hidden);
      const left = entries.filter(({ button }) => !button.hidden);
      const typed = words.join("");
      const named = left.filter(({ name }) => name.includes(typed));
      best = typed && (named.find(({ name }) => name === typed) ?? named[0] ?? left[0]);
      for (const entry of entries) entry.button.classList.toggle("ax-best", entry === best);
      nothing.hidden = left.length > 0;
    }
    search.oninput = filter;
    close.onclick = () => choose(null);
    for (const { button } of entries) button.onclick = () => choose(button.dataset.name);
    root.onkeydown = (event) => {
      const stops = [search, ...entries.map(({ button }) => button).filter((b) => !b.hidden)];
      const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (event.key === "Escape") choose(null);
      else if (event.key === "Enter" && event.target === search) best?.button?.click();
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
