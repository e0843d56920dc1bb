// Shows the page at the address, and while a run goes on keeps it up to date.
import { draw } from "report/blocks.js";
import { element } from "report/dom.js";
import { address, ask, askAtTheEnd } from "report/route.js";

const REFRESH_MS = 2000;
const LOST = "This page's server has ended or is out of reach. The page follows once its command is started again. " +
  "A finished run has report.html in its folder.";

const [page, trouble] = ["page", "trouble"].map((id) => document.getElementById(id));

let shown = new Map();
let asked = 0;
let timer;
let waiting;

/** Where the reader was in each entry of the history that has been left. */
const places = new Map();
let entry;

function showMasthead({ name, study, tabs }) {
  const view = address().split("?")[0];
  const contents = document.getElementById("contents");
  document.title = `${name} · Threadsim`;
  document.getElementById("masthead").textContent = ["Threadsim", study && `${study} study`, name].filter(Boolean).join(
    " · ",
  );
  if (contents.textContent !== tabs.map(({ text }) => text).join("")) {
    contents.replaceChildren(...tabs.map(({ text, to }) => element("a", { href: `#${to}` }, text)));
  }
  for (const tab of contents.children) tab.ariaCurrent = tab.hash === `#${view}` ? "page" : null;
}

/** Draw only the blocks that have changed, so that a refresh leaves the reader's place alone. */
function showBlocks(blocks, unfolded) {
  const before = shown;
  shown = new Map();
  for (const block of blocks) {
    const key = JSON.stringify(block);
    shown.set(key, before.get(key) ?? draw(block));
  }
  const wanted = [...shown.values()];
  for (const child of [...page.children]) if (!wanted.includes(child)) child.remove();
  wanted.forEach((child, place) =>
    page.children[place] === child || page.insertBefore(child, page.children[place] ?? null)
  );
  page.querySelectorAll("details").forEach((fold, place) => (fold.open = unfolded.includes(place)));
}

/** Give the focus back to the control that had it, or to its like. Return whether there is one. */
function refocus(had) {
  const like = (other) => (had.name ? other.name === had.name : had.href && other.href === had.href);
  const control = had.isConnected ? had : [...page.querySelectorAll("a, button, input, select")].find(like);
  control?.focus({ preventScroll: true });
  return Boolean(control);
}

function readersPlace() {
  const unfolded = [...page.querySelectorAll("details")].flatMap((fold, place) => (fold.open ? [place] : []));
  return { top: scrollY, height: page.offsetHeight, had: document.activeElement, unfolded };
}

/** Note where the reader was, and return where they had been in the entry that they have come to, if ever. */
function changeEntry() {
  places.set(entry, readersPlace());
  entry = history.state ?? Math.random();
  history.replaceState(entry, "");
  return places.get(entry);
}

function showAnswer(answer, moved) {
  const place = moved ? changeEntry() : readersPlace();
  if (moved) shown = new Map();
  // Charts are drawn later, and until then the page would be too short to scroll so far.
  page.style.minHeight = place?.top ? `${place.height}px` : "";
  showMasthead(answer);
  showBlocks(answer.blocks, place?.unfolded ?? []);
  scrollTo(0, place?.top ?? 0);
  if (!refocus(place?.had ?? document.activeElement) && moved) page.querySelector("h1")?.focus({ preventScroll: true });
  if (!place) page.querySelector(".sought")?.focus();
  document.body.dataset.shows = address();
}

/** While the first page can change, keep one request open, which the server answers as it ends. */
function awaitTheEnd(wanted) {
  if (wanted && !waiting) {
    const own = waiting = new AbortController();
    askAtTheEnd(own.signal).then((answer) => {
      asked++;
      showAnswer(answer, false);
      clearTimeout(timer);
      if (answer.changing) timer = setTimeout(refresh, REFRESH_MS);
    }).catch(() => null).finally(() => waiting === own && (waiting = null));
  } else if (!wanted) {
    waiting?.abort();
    waiting = null;
  }
}

async function show({ moved }) {
  clearTimeout(timer);
  if (moved) awaitTheEnd(false);
  const [turn, began] = [++asked, performance.now()];
  const answer = await ask(address()).catch(() => null);
  if (turn !== asked) return;
  trouble.textContent = answer ? "" : LOST;
  trouble.hidden = Boolean(answer);
  if (answer) {
    showAnswer(answer, moved);
    awaitTheEnd(answer.changing && address() === "results");
  }
  // A page that is slow to make is asked for less often, which leaves the processor to the run.
  const pause = answer?.behind ? 0 : Math.max(REFRESH_MS, 10 * (performance.now() - began));
  if (!answer || answer.changing) timer = setTimeout(refresh, pause);
}

function refresh() {
  if (document.hidden || page.querySelector(":active")) timer = setTimeout(refresh, REFRESH_MS);
  else show({ moved: false });
}

history.scrollRestoration = "manual";
addEventListener("hashchange", () => show({ moved: true }));
show({ moved: true });
