// The keyboard belongs to the app that has the focus. Shortcuts also reach one under the pointer.

const SUPPRESS = "data-lm-suppress-shortcuts";
const TEXT_FIELD = "textarea, [contenteditable=true], input:not([type=checkbox], [type=range])";
// Fields whose text the kernel has not heard of yet, each with the text that it had before.
const uncommitted = new WeakMap();

function commandFor({ key, target, altKey, ctrlKey, metaKey, shiftKey }) {
  if (altKey) return null;
  if (ctrlKey || metaKey) return { z: shiftKey ? "redo" : "undo", y: "redo" }[key.toLowerCase()];
  if (target.closest(`${TEXT_FIELD}, select, .ax-picker`)) return null;
  // A slider needs the arrow keys itself.
  if (target.closest("[role=slider], .ui-slider, input[type=range]")) return { n: "again" }[key];
  return { ArrowLeft: "previous", ArrowRight: "next", n: "again" }[key];
}

/** The keys that lead to a part of the app. Returns whether it was one of them. */
function goTo(app, viewer, { key, target, altKey, ctrlKey, metaKey }) {
  if (altKey || ctrlKey || metaKey || target.closest(".ax-picker")) return false;
  const all = (selector) => [...app.querySelectorAll(selector)];
  if (target.closest(`${TEXT_FIELD}, select`)) {
    if (key === "Escape") focusOn(target.closest(".ax-field") ?? viewer);
    return key === "Escape";
  }
  const panels = all(".ax-side > .ax-tabs button");
  if (/^[1-9]$/.test(key) && panels[key - 1]) {
    panels[key - 1].click();
    focusOn(app.querySelector(".ax-side > .ax-pages"));
  } else if (key === "a") {
    panels.find((tab) => tab.textContent.trim() === "Steps").click();
    app.querySelector(".ax-menus .ax-add")?.click();
  } else if (key === "v" || key === "V") {
    const views = all(".ax-main > .ax-tabs button");
    const current = views.findIndex((tab) => tab.matches(".ax-current"));
    views.at((current + (key === "v" ? 1 : -1)) % views.length).click();
    focusOn(app.querySelector(".ax-show > .ax-pages"));
  } else if (key === "j" || key === "k") {
    const titles = all(".ax-card .ax-title").filter((title) => title.offsetParent);
    const at = titles.indexOf(target.closest(".ax-card")?.querySelector(".ax-title"));
    titles.at(key === "j" ? (at + 1) % titles.length : Math.max(at, 0) - 1)?.focus();
  } else return false;
  return true;
}

/** Focuses what is no control, so that the next Tab enters it. */
function focusOn(node) {
  if (!node.hasAttribute("tabindex")) node.tabIndex = -1;
  node.focus({ preventScroll: true });
}

/** ↑ and ↓ in a number box, whose step is in its class. */
function stepNumber(event) {
  const { key, target } = event;
  const step = target.closest(".ax-number")?.className.match(/ax-by-(\S+)/)?.[1];
  const value = Number(target.value) + { ArrowUp: 1, ArrowDown: -1 }[key] * step;
  if (Number.isNaN(value)) return;
  event.preventDefault();
  target.value = Number(value.toFixed(10));
  target.dispatchEvent(new Event("change", { bubbles: true }));
}

export function listenForKeys(root, run, signal) {
  const isInApp = (target) => target instanceof Node && root.closest(".ax-app")?.contains(target);
  const listen = (type, action) => window.addEventListener(type, action, { capture: true, signal });

  listen("keydown", (event) => {
    const [app, { target }] = [root.closest(".ax-app"), event];
    if (!app || !(target instanceof Element)) return;
    if (app.matches(".jupyter-widgets-disconnected")) {
      app.removeAttribute(SUPPRESS); // so that Shift+Enter runs the cell again
      return;
    }
    const hasControl = event.ctrlKey || event.metaKey;
    if (isInApp(target)) {
      // Only on the focused element does this stop all of JupyterLab's shortcuts. Saving stays.
      target.toggleAttribute(SUPPRESS, !(hasControl && event.key === "s"));
      stepNumber(event);
      if (goTo(app, root, event)) {
        event.preventDefault();
        event.stopPropagation();
        return;
      }
    } else if (hasControl || !app.matches(":hover") || target.closest(".ax-app")) {
      return; // Ctrl+Z outside the app is the notebook's, wherever the pointer is
    }
    const command = commandFor(event);
    if (!command) return;
    if (uncommitted.has(target) && !target.closest(".ax-number")) return; // the browser's undo
    event.preventDefault();
    event.stopPropagation();
    if (uncommitted.has(target)) target.value = uncommitted.get(target);
    if (!uncommitted.delete(target)) run(command);
  });
  listen("beforeinput", ({ target }) => {
    if (isInApp(target) && !uncommitted.has(target)) uncommitted.set(target, target.value);
  });
  for (const type of ["change", "focusout"]) {
    listen(type, ({ target }) => uncommitted.delete(target));
  }

  // On release, so that the kernel has the field's text before it hears of the click.
  listen("keyup", ({ key, target }) => {
    if (key === "Enter" && isInApp(target) && target.closest(".ax-submits")) {
      target.closest(".ax-form").querySelector(".ax-submit").click();
    }
  });

  // One drag is one change, however long it rests.
  listen("pointerdown", ({ target }) => {
    if (!isInApp(target) || !target.closest(".noUi-target, .ui-slider")) return;
    run("grab");
    window.addEventListener("pointerup", () => run("release"), { capture: true, once: true });
  });
}
