// Shows the page at the address, and while a run goes on keeps it up to date.
import { draw } from "report/blocks.js";
import { element } from "report/dom.js";
import { address } from "report/route.js";
import { ask } from "report/source.js";

const REFRESH_MS = 2000;
const LOST =
  "The server does not answer, so this page may be out of date. A finished run has report.html in its folder.";
const [page, trouble] = ["page", "trouble"].map((id) => document.getElementById(id));

let shown = new Map();
let asked = 0;
let timer;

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
function showBlocks(blocks) {
  const before = shown;
  const unfolded = [...page.querySelectorAll("[open] > summary")].map(({ textContent }) => textContent);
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
  for (const fold of page.querySelectorAll("details")) fold.open = unfolded.includes(fold.firstChild.textContent);
}

/** Give the focus back to the control that had it, or to its like. Return whether there is one. */
function refocus(had) {
  const like = (other) => (had.name ? other.name === had.name : had.href && other.href === had.href);
  const control = had.isConnected ? had : [...page.querySelectorAll("a, button, input, select")].find(like);
  control?.focus({ preventScroll: true });
  return Boolean(control);
}

async function show({ moved }) {
  clearTimeout(timer);
  const [turn, began] = [++asked, performance.now()];
  const answer = await ask(address()).catch(() => null);
  if (turn !== asked) return;
  trouble.textContent = answer ? "" : LOST;
  trouble.hidden = Boolean(answer);
  if (answer) {
    const [had, top] = [document.activeElement, scrollY];
    if (moved) shown = new Map();
    showMasthead(answer);
    showBlocks(answer.blocks);
    scrollTo(0, moved ? 0 : top);
    if (!refocus(had) && moved) page.querySelector("h1")?.focus();
    document.body.dataset.shows = address();
  }
  // A page that is slow to make is asked for less often, which leaves the processor to the run.
  const pause = answer?.behind ? 0 : Math.max(REFRESH_MS, 10 * (performance.now() - began));
  if (!answer || answer.changing) timer = setTimeout(refresh, pause);
}

function refresh() {
  if (document.hidden || page.querySelector(":active")) timer = setTimeout(refresh, REFRESH_MS);
  else show({ moved: false });
}

addEventListener("hashchange", () => show({ moved: true }));
show({ moved: true });
