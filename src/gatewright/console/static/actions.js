// Calls the HTTP API for the buttons and forms that have `data-post`. Their other attributes configure the request:
//   data-body                 the initial JSON body, to which the form's named controls are added
//   data-note-field           the body's name for the `note` control
//   data-requires-selection   adds the ids of the checked rows, and replaces # in `data-confirm` with their number
//   data-confirm              a question to confirm first
//   data-success              the toast to show on the next page
//   data-redirect             the next page; `data-redirect-run` is a prefix for the run in the response
import { serializeField } from "./form.js";

const queryAll = (selector) => [...document.querySelectorAll(selector)];
const getSelectedIds = () => queryAll("[data-id]:checked").map((checkbox) => Number(checkbox.dataset.id));
let isSending = false;
let toastTimer;

function showToast(text) {
  const toast = document.getElementById("toast");
  toast.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.textContent = ""), 3000 + 60 * text.length);
}

function askConfirmation(question) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").textContent = question;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

function buildRequestBody(action, form) {
  const body = JSON.parse(action.body ?? "{}");
  for (const { name, type, checked, value } of form?.querySelectorAll("[name]") ?? []) {
    const key = name === "note" ? (action.noteField ?? name) : name;
    if (type === "checkbox") body[key] = checked;
    else if (value) body[key] = value;
  }
  if ("requiresSelection" in action) body.ids = getSelectedIds();
  const members = Object.entries(body).map(([name, value]) => `"${name}":${JSON.stringify(value)}`);
  const editField = form?.querySelector("#edit [data-control]");
  if (editField) members.push(`"edit":${serializeField(editField)}`);
  return `{${members.join(",")}}`;
}

async function postJson(url, body) {
  const headers = { "content-type": "application/json", "x-csrf-token": document.querySelector("[name=csrf]").content };
  const response = await fetch(url, { method: "POST", headers, body });
  const result = await response.json().catch(() => ({ detail: `The server responded with ${response.status}.` }));
  if (!response.ok) throw new Error(result.detail);
  return result;
}

async function performAction(trigger) {
  const form = trigger.closest("form");
  const action = { ...form?.dataset, ...trigger.dataset };
  if (isSending || (form && !form.reportValidity())) return;
  isSending = true;
  try {
    const question = "requiresSelection" in action ? action.confirm.replace("#", getSelectedIds().length) : action.confirm;
    if (question && !(await askConfirmation(question))) {
      isSending = false;
      return;
    }
    const result = await postJson(action.post, buildRequestBody(action, form));
    const refusals = Object.values(result.refused ?? {});
    sessionStorage.toast = refusals.length
      ? `${result.decided.length} decided, ${refusals.length} refused. ${refusals[0]}`
      : action.success;
    if (action.redirectRun) location.assign([action.redirectRun, ...[result.graph, result.id].map(encodeURIComponent)].join("/"));
    else if (action.redirect) location.assign(action.redirect);
    else location.reload();
  } catch (error) {
    isSending = false;
    const errorElement = form?.querySelector(".error");
    if (errorElement) errorElement.textContent = error.message;
    else showToast(error.message);
  }
}

function restorePersistedInputs() {
  for (const input of queryAll("[data-persist]")) input.value = localStorage[input.name] ?? "";
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  const { post, open, at, close, toggle } = button?.dataset ?? {};
  if (post) {
    event.preventDefault();
    performAction(button);
  } else if (open) {
    const dialog = document.getElementById(open);
    if (at !== undefined) dialog.querySelector("[name=at]").value = at;
    dialog.showModal();
  } else if (close !== undefined) {
    button.closest("dialog").close();
  } else if (toggle) {
    button.ariaPressed = button.closest(".split").classList.toggle(toggle);
  } else if (!event.target.closest("a, td:has(input)") && getSelection().isCollapsed) {
    event.target.closest("tr")?.querySelector("a[data-row]")?.click();
  }
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.dataset.post || form.querySelector("[data-post]")) event.preventDefault();
  if (form.dataset.post) performAction(form);
});

document.addEventListener("change", ({ target }) => {
  if ("submit" in target.dataset) target.form.submit();
  if ("persist" in target.dataset) localStorage[target.name] = target.value;
  if ("selectAll" in target.dataset) {
    for (const checkbox of queryAll("[data-id]")) checkbox.checked = target.checked;
  }
  for (const button of queryAll("[data-requires-selection]")) button.disabled = !getSelectedIds().length;
});

addEventListener("pageshow", () => (isSending = false));
document.addEventListener("refreshed", restorePersistedInputs);

restorePersistedInputs();
if (sessionStorage.toast) showToast(sessionStorage.toast);
sessionStorage.removeItem("toast");
