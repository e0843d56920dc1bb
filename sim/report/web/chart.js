// Draws a chart at the width that it is given, and saves it.
import { button, element } from "report/dom.js";
import { KINDS, wrapped } from "report/kinds.js";
import { address } from "report/route.js";

const SAVED_WIDTH = 640;
const CONFIG = {
  aria: false,
  font: "Helvetica, Arial, sans-serif",
  view: { stroke: null },
  title: { anchor: "start", fontSize: 15, offset: 10, frame: "bounds", subtitleFontSize: 11 },
  header: { labelFontSize: 12, labelFontWeight: "bold", labelAnchor: "start", title: null },
  axis: {
    gridColor: "#eef0f3",
    domainColor: "#c4cad3",
    tickColor: "#c4cad3",
    labelColor: "#4d5868",
    titleColor: "#4d5868",
    titleFontWeight: "normal",
    labelFontSize: 11,
  },
  legend: { orient: "bottom", title: null, labelFontSize: 11, symbolOpacity: 1 },
};

function embed(place, block, width, title) {
  const autosize = { type: "fit-x", contains: "padding" };
  const spec = { width, autosize, title, data: { values: structuredClone(block.points) }, config: CONFIG };
  const options = {
    actions: false,
    renderer: "svg",
    tooltip: { formatTooltip: (value, escape) => escape(`${value}`) },
  };
  return vegaEmbed(place, { ...spec, ...KINDS[block.kind](block, width) }, options);
}

/** Name a chart's file by its run, its page and its title, so that no two charts share one. */
function fileName({ title, kind, x }) {
  const parts = [document.title.replace(/ · Threadsim$/, ""), address(), title, kind === "lines" ? `by ${x}` : ""];
  return parts.join(" ").replace(/[^\p{L}\p{N}+]+/gu, "-").replace(/^-|-$/g, "");
}

/** A saved chart carries all that is needed to read it, and has one width whatever the window's. */
async function save(block, format) {
  const subtitle = wrapped([block.caption, block.basis].filter(Boolean).join(" "), SAVED_WIDTH);
  const title = { text: wrapped(block.title, SAVED_WIDTH * 0.7), subtitle };
  const { view, finalize } = await embed(element("div"), block, SAVED_WIDTH, title);
  const href = await view.toImageURL(format, format === "png" ? 3 : 1);
  element("a", { href, download: `${fileName(block)}.${format}` }).click();
  finalize();
}

/**
 * Return a chart's figure. It is drawn once it has a width, which one that is folded away has not, and again on the
 * event `redraw`. `onpick` is given each point that is clicked.
 */
export function chart(block, onpick = null) {
  const picture = element("div", { className: "picture", role: "img", ariaLabel: block.title });
  const frame = element("div", {}, picture);
  let drawn, drawnWidth, asked = 0, drawing = Promise.resolve();
  const observer = new ResizeObserver(() => {
    const width = frame.clientWidth;
    if (!frame.isConnected) {
      observer.disconnect();
      drawing.then(() => drawn?.finalize());
    } else if (width && width !== drawnWidth) {
      drawnWidth = width;
      requestAnimationFrame(() => (drawing = drawing.then(() => redraw(width))));
    }
  });
  async function redraw(width) {
    drawn?.finalize();
    drawn = await embed(picture, block, width);
    drawn.view.addEventListener("click", (_, mark) => mark?.datum && onpick?.(mark.datum));
  }
  observer.observe(frame);
  const saves = ["svg", "png"].map((format) =>
    button(format.toUpperCase(), () => save(block, format), `Save ${block.title} as ${format.toUpperCase()}`)
  );
  const heading = element("strong", {}, block.heading ?? block.title);
  const figure = element(
    "figure",
    {},
    element("figcaption", {}, heading, element("span", { className: "tools" }, saves)),
    frame,
    block.caption && element("p", { className: "aside" }, block.caption),
  );
  figure.addEventListener("redraw", () => {
    const turn = ++asked;
    drawing = drawing.then(() => drawnWidth && turn === asked && redraw(drawnWidth));
  });
  return figure;
}
