// Keyboard shortcuts. They go to the app that has the focus, or else to the one under the pointer.

function commandFor(event) {
  if (event.altKey) return null;
  if (event.ctrlKey || event.metaKey) {
    return { z: event.shiftKey ? "redo" : "undo", y: "redo" }[event.key.toLowerCase()];
  }
  // A slider needs the arrow keys itself.
  if (event.target.closest("[role=slider], input[type=range]")) return { n: "again" }[event.key];
  return { ArrowLeft: "previous", ArrowRight: "next", n: "again" }[event.key];
}

export function listenForKeys(root, run, signal) {
  const typing =
    "textarea, select, [contenteditable=true], input:not([type=checkbox], [type=range])";
  function pressed(event) {
    const app = root.closest(".ax-app");
    if (!app || !(event.target instanceof Element) || event.target.closest(typing)) return;
    const focused = event.target.closest(".ax-app");
    // Ctrl+Z outside the app is the notebook's, wherever the pointer is.
    const isOurs = focused
      ? focused === app
      : app.matches(":hover") && !event.ctrlKey && !event.metaKey;
    const command = isOurs && commandFor(event);
    if (!command) return;
    event.preventDefault();
    event.stopPropagation();
    run(command);
  }
  // On release, so that the kernel has the field's text before it hears of the click.
  function released({ key, target }) {
    const app = root.closest(".ax-app");
    if (key === "Enter" && target.closest?.(".ax-path") && app.contains(target)) {
      app.querySelector(".ax-open").click();
    }
  }
  window.addEventListener("keyup", released, { capture: true, signal });
  window.addEventListener("keydown", pressed, { capture: true, signal });
}
