// Serializes the edit form as JSON text. Numbers stay text, because a JavaScript number would round large integers.
function getChildFields(group) {
  const descendants = [...group.querySelectorAll("[data-control]")];
  return descendants.filter((field) => field.parentElement.closest("[data-control]") === group);
}

// A number input accepts `012` and `.5`, which are not valid JSON.
function normalizeNumber(text) {
  return text.replace(/^(-?)0*(?=\d)/, "$1").replace(/^(-?)\./, "$10.");
}

export function serializeField(field) {
  const { control, json: originalJson, nullable } = field.dataset;
  if (control === "object") {
    const members = getChildFields(field).map((child) => `${child.dataset.name}:${serializeField(child)}`);
    return `{${members.join(",")}}`;
  }
  if (control === "list") return `[${getChildFields(field).map(serializeField).join(",")}]`;
  if (control === "choice") return field.value;
  if (field.value === field.defaultValue && originalJson !== "null") return originalJson;
  if (field.value === "" && nullable !== undefined) return "null";
  if (control === "number") return normalizeNumber(field.value);
  if (control !== "json") return JSON.stringify(field.value);
  try {
    JSON.parse(field.value);
  } catch (error) {
    throw new Error(`${field.ariaLabel} is not JSON: ${error.message}`);
  }
  return field.value;
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-remove]")) target.closest(".item").remove();
  if (target.matches("[data-add]")) {
    const template = target.previousElementSibling;
    template.before(template.content.cloneNode(true));
    template.previousElementSibling.querySelector("input, select, textarea")?.focus();
  }
});
document.querySelector("#edit :is(input, select, textarea)")?.focus();
