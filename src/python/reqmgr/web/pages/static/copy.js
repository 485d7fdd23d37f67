// A button with data-copies puts on the clipboard the text of the [data-copyable] element that shares its parent.

const CONFIRMATION_MS = 2000;

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copies]");
  if (!button) return;
  const source = button.parentElement.querySelector("[data-copyable]");
  // Browsers offer no clipboard over plain HTTP, except on this machine. There, the selection can be copied by hand.
  getSelection().selectAllChildren(source);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = button.dataset.copies), CONFIRMATION_MS);
});
