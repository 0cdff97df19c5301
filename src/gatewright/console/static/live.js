// Keeps a page current: fetches it again, and replaces the `data-live` regions whose HTML has changed.
const DAY_MS = 86_400_000;
const FIRST_POLL_DELAY_MS = 500;
const POLL_INTERVAL_MS = 1500;
const AS_OF_DEBOUNCE_MS = 60;
const MIN_DIAGRAM_SCALE = 0.72;
const SECONDS_PER_UNIT = [["day", 86400], ["hour", 3600], ["minute", 60]];

const main = document.querySelector("main");
const relativeTimeFormat = new Intl.RelativeTimeFormat("en", { style: "narrow" });
const getLiveRegions = (page) => [...page.querySelectorAll("[data-live]")];
const getHtmlByRegion = (page) => new Map(getLiveRegions(page).map((region) => [region.id, region.innerHTML]));
let htmlByRegion = getHtmlByRegion(document);

function formatRelativeTime(seconds) {
  for (const [unit, unitSeconds] of SECONDS_PER_UNIT) {
    if (Math.abs(seconds) >= unitSeconds) return relativeTimeFormat.format(Math.trunc(seconds / unitSeconds), unit);
  }
  return seconds > 2 ? "within a minute" : "just now";
}

function updateTimestamps() {
  for (const element of document.querySelectorAll("time")) {
    const date = new Date(element.dateTime);
    const text = formatRelativeTime((date - Date.now()) / 1000);
    if (element.textContent !== text) element.textContent = text;
    element.title = date.toLocaleString();
  }
}

// The diagram shrinks only as far as its text stays readable, and then scrolls. A click on a node filters the timeline.
function initializeDiagram() {
  const svg = document.querySelector(".diagram svg");
  svg?.style.setProperty("--min-width", `${svg.width.baseVal.value * MIN_DIAGRAM_SCALE}px`);
  for (const option of document.querySelectorAll("select[name=node] option")) {
    const node = svg.querySelector(`[data-node="${CSS.escape(option.value)}"]`);
    node?.classList.add("clickable");
    node?.addEventListener("click", () => {
      option.selected = true;
      option.form.submit();
    });
  }
}

function scrollDiagramToCurrentNode() {
  const node = document.querySelector(".diagram .current, .diagram .failed, .diagram .start");
  if (!node) return;
  const container = node.closest(".diagram");
  const [nodeRect, containerRect] = [node, container].map((element) => element.getBoundingClientRect());
  const left = nodeRect.x + nodeRect.width / 2 - containerRect.x - containerRect.width / 2;
  container.scrollBy(left, Math.max(0, nodeRect.bottom + 80 - containerRect.bottom));
}

// Replaces the children of `region`, and preserves the focus and the state of each <details>.
function replaceRegion(region, newRegion) {
  const getFocusableElements = () => [...region.querySelectorAll("a, button, summary")];
  const getIdentity = (element) =>
    element.getAttribute("href") ?? element.dataset.post ?? element.closest("details")?.id ?? element.textContent;
  const focusedElement = getFocusableElements().find((element) => element === document.activeElement);
  for (const details of newRegion.querySelectorAll("details[id]")) {
    details.open = document.getElementById(details.id)?.open ?? details.open;
  }
  region.replaceChildren(...newRegion.childNodes);
  if (focusedElement) {
    const identity = getIdentity(focusedElement);
    getFocusableElements().find((element) => getIdentity(element) === identity)?.focus({ preventScroll: true });
  }
  if (region.id === "diagram") initializeDiagram();
}

async function refreshPage() {
  const requestedUrl = location.href;
  const response = await fetch(requestedUrl).catch(() => null);
  document.getElementById("offline").hidden = Boolean(response?.ok);
  if (!response?.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (requestedUrl !== location.href) return;
  const previousHtml = htmlByRegion;
  htmlByRegion = getHtmlByRegion(page);
  main.toggleAttribute("data-poll", page.querySelector("main").hasAttribute("data-poll"));
  // A page that was empty and now has content has other regions, so all of <main> is replaced.
  if ([...htmlByRegion.keys()].join() !== [...previousHtml.keys()].join()) replaceRegion(main, page.querySelector("main"));
  for (const region of getLiveRegions(page).filter(({ id }) => htmlByRegion.get(id) !== previousHtml.get(id))) {
    replaceRegion(document.getElementById(region.id), region);
  }
  document.dispatchEvent(new Event("refreshed"));
}

async function pollForChanges() {
  const isPaused = document.hidden || document.querySelector("dialog[open]") || !getSelection().isCollapsed;
  try {
    if (main.hasAttribute("data-poll") && !isPaused) await refreshPage();
  } finally {
    updateTimestamps();
    setTimeout(pollForChanges, POLL_INTERVAL_MS);
  }
}

// The as-of slider counts days. It and its date input refresh the page without navigating, so they keep the focus.
const asOfForm = document.getElementById("as-of");
let asOfTimer;
asOfForm?.addEventListener("input", ({ target }) => {
  const [dateInput, slider] = asOfForm.querySelectorAll("input");
  if (target === slider) dateInput.valueAsNumber = slider.value * DAY_MS;
  else if (dateInput.value) slider.value = dateInput.valueAsNumber / DAY_MS;
  clearTimeout(asOfTimer);
  asOfTimer = setTimeout(() => {
    history.replaceState(null, "", `?${new URLSearchParams(new FormData(asOfForm))}`);
    refreshPage();
  }, AS_OF_DEBOUNCE_MS);
});

updateTimestamps();
initializeDiagram();
scrollDiagramToCurrentNode();
document.querySelector("#sections [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
setTimeout(pollForChanges, FIRST_POLL_DELAY_MS);
const unfinishedSearch = document.querySelector("[data-continue]");
if (unfinishedSearch) location.replace(unfinishedSearch.dataset.continue);
