// Draws each type of block. blocks.py makes them.
import { cascade } from "report/cascade.js";
import { chart } from "report/chart.js";
import { button, byline, choice, element, inline, labelled, remark, said } from "report/dom.js";
import { go, holds } from "report/route.js";
import { thread } from "report/thread.js";

const LONG_CELL = 60;

/** Return a block's element. `level` is that of the next heading. */
export const draw = (block, level = 2) => TYPES[block.type](block, level);

function section({ heading, blocks, style }, level) {
  const inner = blocks.map((block) => draw(block, level + 1));
  if (style === "folded") return element("details", {}, element("summary", {}, heading), inner);
  return element("section", { className: style }, element(`h${level}`, {}, heading), inner);
}

function table({ header, rows, numbers }) {
  const kind = (place) => (numbers[place] ? "number" : "");
  const cell = (part, place) => {
    const made = element("td", { className: part?.length > LONG_CELL ? "long" : kind(place) }, inline(part));
    made.dataset.label = header[place];
    return made;
  };
  const head = header.map((name, place) => element("th", { scope: "col", className: kind(place) }, name));
  const body = rows.map((row) => element("tr", {}, row.map(cell)));
  const whole = element("table", {}, element("thead", {}, element("tr", {}, head)), element("tbody", {}, body));
  return element("div", { className: "scroll" }, whole);
}

function quote({ byline: parts, text, style, context }) {
  const answered = context && element("div", { className: "context", dir: "auto" }, context);
  return element("article", { className: `item ${style}` }, byline(parts.map(inline)), answered, said(text));
}

function picker({ label, options, chosen }) {
  const held = options.filter(({ to }) => holds(to)).map(({ text, to }) => [text, to]);
  return held.length > 1 ? labelled(label, choice(held, chosen, go)) : element("span", { hidden: true });
}

function search({ label, value, to }) {
  const words = element("input", { type: "search", value });
  const onsubmit = (event) => {
    event.preventDefault();
    go(`${to}${to.includes("?") ? "&" : "?"}${new URLSearchParams({ find: words.value.trim() })}`);
  };
  return element("form", { onsubmit }, labelled(label, words));
}

function pager({ before, after }) {
  const links = [["← Earlier rows", before], ["Further rows →", after]].filter(([, to]) => to);
  if (!links.every(([, to]) => holds(to))) {
    return element("p", { className: "aside" }, remark("This file holds a sample. `threadsim watch` shows the rest."));
  }
  return element("p", { className: "pager" }, links.map(([text, to]) => inline({ text, to })));
}

function copyable({ paragraphs }) {
  const text = element("div", { className: "prose" }, paragraphs.map((words) => element("p", {}, words)));
  const status = element("span", { className: "aside", role: "status" });
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(paragraphs.join("\n\n"));
      status.textContent = " Copied.";
    } catch {
      getSelection().selectAllChildren(text);
      status.textContent = " The browser did not allow it. The text is selected: press Ctrl-C.";
    }
  };
  return element("div", {}, element("p", { className: "tools" }, button("Copy the text", copy), status), text);
}

const TYPES = {
  title: ({ text, style }) => element("h1", { className: style, tabIndex: -1, dir: "auto" }, text),
  text: ({ parts, style }) => element("p", { className: style }, parts.flatMap(style ? remark : inline)),
  columns: ({ blocks, style }, level) =>
    element("div", { className: `columns ${style}` }, blocks.map((block) => draw(block, level))),
  figure: ({ value, remark }) =>
    element("p", {}, element("span", { className: "figure" }, value), element("span", { className: "aside" }, remark)),
  progress: ({ done, total }) => element("progress", { value: done, max: total, ariaLabel: "Ticks done" }),
  section,
  table,
  quote,
  picker,
  search,
  pager,
  copyable,
  chart: (block) => (block.items ? cascade(block, draw) : chart(block)),
  thread,
};
