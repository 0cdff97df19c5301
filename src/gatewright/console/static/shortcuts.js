// Keyboard shortcuts. A key activates the element whose `data-key` names it. Otherwise J and K move between rows.
const getShortcutElements = () => [...document.querySelectorAll("[data-key]")];
const getRows = () => [...document.querySelectorAll("[data-row]")];

function getKeyName(event, isTyping) {
  if (event.ctrlKey || event.metaKey) return `Ctrl+${event.key}`;
  return isTyping ? null : event.key.toLowerCase();
}

function moveRowFocus(offset) {
  const rows = getRows();
  rows[Math.max(0, rows.indexOf(document.activeElement) + offset)]?.focus();
}

document.addEventListener("keydown", (event) => {
  if (event.altKey || document.querySelector("dialog[open]")) return;
  const isTyping = event.target.matches("textarea, select, input:not([type=checkbox])");
  if (event.key === "Escape" && isTyping) return event.target.blur();
  const key = getKeyName(event, isTyping);
  const target = getShortcutElements().find((element) => element.dataset.key === key);
  if (target) {
    event.preventDefault();
    // Auto-repeat of a held key must not decide one review after another.
    if (event.repeat) return;
    if (target.matches("input:not([type=checkbox])")) target.focus();
    else target.click();
  } else if (key === "j" || key === "k") {
    moveRowFocus(key === "j" ? 1 : -1);
  } else if (key === "x") {
    document.activeElement.closest("tr")?.querySelector("[data-id]")?.click();
  }
});

// The help dialog lists the shortcuts of the current page each time it opens.
document.getElementById("shortcuts").addEventListener("focusin", () => {
  const shortcuts = getShortcutElements().map(({ dataset }) => [dataset.key, dataset.help]);
  if (getRows().length) shortcuts.push(["j k", "Next and previous row"]);
  if (document.querySelector("[data-id]")) shortcuts.push(["x", "Select the row"]);
  const list = document.querySelector("#shortcuts dl");
  list.replaceChildren();
  for (const [key, helpText] of shortcuts) {
    const [term, description, keyLabel] = ["dt", "dd", "kbd"].map((tag) => document.createElement(tag));
    keyLabel.textContent = key;
    description.textContent = helpText;
    term.append(keyLabel);
    list.append(term, description);
  }
});
