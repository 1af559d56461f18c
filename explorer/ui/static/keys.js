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
  if (target.closest("[role=slider], input[type=range]")) return { n: "again" }[key];
  return { ArrowLeft: "previous", ArrowRight: "next", n: "again" }[key];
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
    if (!isInApp(target) || !target.closest(".noUi-target")) return;
    run("grab");
    window.addEventListener("pointerup", () => run("release"), { capture: true, once: true });
  });
}
