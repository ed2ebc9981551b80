// The SQL console runs its statement at Ctrl-Enter.

/** @param {HTMLElement} element */
export function mount(element) {
  element.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) /** @type {HTMLFormElement} */ (element).requestSubmit();
  });
}
