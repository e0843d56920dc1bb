// Draws a chart at the width that it is given, and saves it.
import { button, element } from "report/dom.js";
import { KINDS } from "report/kinds.js";

const SAVED_WIDTH = 640;
const CONFIG = {
  aria: false,
  font: "Helvetica, Arial, sans-serif",
  view: { stroke: null },
  title: { anchor: "start", fontSize: 15, offset: 10, frame: "bounds" },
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
  legend: { orient: "bottom", title: null, labelLimit: 280, labelFontSize: 11, symbolOpacity: 1 },
};

function embed(place, block, width, title) {
  const autosize = { type: "fit-x", contains: "padding" };
  const spec = { width, autosize, title, data: { values: structuredClone(block.points) }, config: CONFIG };
  return vegaEmbed(place, { ...spec, ...KINDS[block.kind](block, width) }, { actions: false, renderer: "svg" });
}

/** A saved chart carries its own title, and has one width whatever the window's. */
async function save(block, format) {
  const { view, finalize } = await embed(element("div"), block, SAVED_WIDTH, block.title);
  const href = await view.toImageURL(format, format === "png" ? 3 : 1);
  element("a", { href, download: `${block.title.replace(/[^\p{L}\p{N}]+/gu, "-").replace(/-$/, "")}.${format}` })
    .click();
  finalize();
}

/** Return a chart's figure. It is drawn once it has a width, which one that is folded away has not. */
export function chart(block) {
  const picture = element("div", { className: "picture", role: "img", ariaLabel: block.title });
  const frame = element("div", {}, picture);
  let drawn, drawnWidth, drawing = Promise.resolve();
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
  }
  observer.observe(frame);
  const saves = ["svg", "png"].map((format) =>
    button(format.toUpperCase(), () => save(block, format), `Save ${block.title} as ${format.toUpperCase()}`)
  );
  const heading = element("strong", {}, block.heading ?? block.title);
  return element(
    "figure",
    {},
    element("figcaption", {}, heading, element("span", { className: "tools" }, saves)),
    frame,
    block.caption && element("p", { className: "aside" }, block.caption),
  );
}
