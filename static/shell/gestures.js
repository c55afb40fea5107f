/** What holds for every click and drop on the page. */

/** @param {(files: File[]) => void} takeFiles */
export function enableGestures(takeFiles) {
  /** @type {Element | null} */
  let lastPressed = null;

  /** @param {MouseEvent} event */
  function onClick(event) {
    const pressed = event.target instanceof Element ? event.target.closest("button, a") : null;
    // The first click of two may bring another button under the pointer, such as the next pin's Remove.
    if (pressed && event.detail > 1 && pressed !== lastPressed) {
      event.preventDefault();
      return event.stopPropagation();
    }
    lastPressed = pressed;
    // A tap on a button may leave the focus in a half-typed field. Leaving the field enters its value.
    if (pressed && event.detail && document.activeElement instanceof HTMLInputElement) document.activeElement.blur();
  }
  addEventListener("click", onClick, true);

  const hint = (/** @type {boolean} */ isShown) => document.body.classList.toggle("dropping", isShown);
  document.addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    hint(true);
  });
  document.addEventListener("dragleave", (event) => event.relatedTarget || hint(false));
  document.addEventListener("drop", (event) => {
    hint(false);
    const files = [...(event.dataTransfer?.files ?? [])];
    if (!files.length) return;
    event.preventDefault();
    takeFiles(files);
  });
}
