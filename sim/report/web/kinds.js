// The kinds of chart, each as the part of a Vega-Lite specification that is its own.

const COLOURS = [
  "#2a5db0",
  "#d98a00",
  "#c4372c",
  "#1f8a65",
  "#7b4fb3",
  "#5d6878",
  "#1aa3c0",
  "#8f4a1f",
  "#c9579b",
  "#7d8f2f",
];
const DASHES = [[1, 0], [7, 4], [2, 3], [10, 3, 2, 3], [4, 4]];
const SHAPES = ["circle", "square", "triangle-up", "diamond", "triangle-down"];
const PALETTES = {
  sides: ["#b35806", "#f1a340", "#b9bec7", "#74a9cf", "#1f5c9e", "#eef0f3"],
  believers: ["#e08214", "#b9bec7", "#74a9cf", "#1c2430"],
};
const GREY = "#5d6878";

const quantity = (field, title, more = {}) => ({ field, type: "quantitative", title: title ?? null, ...more });
const asGiven = (field) => ({ field, type: "nominal", scale: null, legend: null });
const distinct = (points, field) => [...new Set(points.map((point) => point[field]))];
const withInterval = { filter: "isValid(datum.low) && isValid(datum.high)" };
const zeroLine = (channel) => ({
  data: { values: [{}] },
  mark: { type: "rule", color: "#1c2430" },
  name: "zero",
  encoding: { [channel]: { datum: 0, type: "quantitative" } },
});

const LETTER = 6;
const LINE = 13;
const IN_LINES = { labelLimit: 0, labelExpr: "split(datum.label, '\\n')", labelLineHeight: LINE };

/** Return a text in lines that fit a width. A line ends after a space or a sign where it can. */
export function wrapped(text, width) {
  const most = Math.max(8, Math.floor(width / LETTER));
  const line = new RegExp(`.{1,${most}}$|.{0,${most - 1}}[\\s,=._/-]|.{${most}}`, "gsu");
  return (text.match(line) ?? []).map((part) => part.trim());
}

/** Return points whose labels are broken into lines, since a label that is cut may equal another. */
const inLines = (points, width) => points.map((point) => ({ ...point, label: wrapped(point.label, width).join("\n") }));

/** Return an axis of whole numbers, such as ticks or rounds, on which none is written twice. */
function wholeAxis(values, title, width) {
  const [first, last] = [Math.min(...values), Math.max(...values)];
  const rough = Math.max(1, (last - first) / Math.max(2, width / 80));
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough);
  const marks = [];
  for (let mark = Math.ceil(first / step) * step; mark <= last; mark += step) marks.push(mark);
  const scale = { domain: first < last ? [first, last] : [first - 1, last + 1], nice: false, padding: 8 };
  return quantity("x", title, { axis: { values: marks, format: "d", grid: false }, scale });
}

/** Return a scale for each of the labels. One that `order` names keeps its look from chart to chart. */
function looks(labels, order = []) {
  const all = labels.every((label) => order.includes(label)) && order.length <= COLOURS.length ? order : labels;
  const domain = all.filter((label) => labels.includes(label));
  return (range) => ({ domain, range: domain.map((label) => range[all.indexOf(label) % range.length]) });
}

/** Return a legend in as many columns as fit. */
function legendFor(labels, width) {
  const widest = Math.max(...labels.flatMap((label) => label.split("\n")).map((line) => line.length)) * 6.5 + 45;
  const { labelLimit, labelExpr } = IN_LINES;
  return { labelLimit, labelExpr, gridAlign: "each", columns: Math.max(1, Math.floor((width - 50) / widest)) };
}

/** Points have label, value, low and high, and perhaps the series that they belong to. Options: x, zero. */
function intervals({ points: given, x, zero }, width) {
  const points = inLines(given, width * 0.45);
  const [labels, series] = [distinct(points, "label"), distinct(points, "series")];
  const tallest = Math.max(...labels.map((label) => label.split("\n").length));
  const labelOffset = { expr: `(1 - length(${IN_LINES.labelExpr})) * ${LINE / 2}` };
  const axis = { ...IN_LINES, labelOffset, ticks: false, domain: false, labelPadding: 8, maxExtent: width };
  const placed = { y: { field: "label", type: "nominal", title: null, scale: { domain: labels }, axis } };
  if (series.length > 1) {
    placed.yOffset = { field: "series", type: "nominal", scale: { domain: series } };
    placed.color = { field: "series", type: "nominal", scale: looks(series)(COLOURS) };
    placed.y.scale.paddingInner = 0.4;
  }
  const dots = {
    mark: { type: "circle", size: 70, opacity: 1, color: COLOURS[0] },
    encoding: { ...placed, x: quantity("value", x, { axis: { tickCount: 5 }, scale: { padding: 10 } }) },
  };
  const bars = {
    transform: [withInterval],
    mark: { type: "rule", strokeWidth: 2, color: COLOURS[0] },
    encoding: { ...placed, x: quantity("low", x), x2: { field: "high" } },
  };
  const undefinedOnes = {
    transform: [{ filter: "!isValid(datum.value)" }],
    mark: { type: "text", text: "undefined", align: "left", x: 4, color: GREY, fontStyle: "italic" },
    encoding: { y: placed.y, yOffset: placed.yOffset },
  };
  const layer = [
    dots,
    points.some(({ low }) => low !== null) && bars,
    points.some(({ value }) => value === null) && undefinedOnes,
    zero && zeroLine("x"),
  ];
  const row = 8 + Math.max(16 * series.length, LINE * tallest);
  return { height: row * labels.length, data: { values: points }, layer: layer.filter(Boolean) };
}

/** Points have label, x and value, and with `bands` low and high. Options: x, y, zero, domain, order, marks, steps. */
function lines({ points: given, x, y, zero, bands, domain, order = [], marks, steps }, width) {
  const points = inLines(given, width - 110);
  const labels = distinct(points, "label");
  const look = looks(labels, order.map((label) => wrapped(label, width - 110).join("\n")));
  const legend = labels.some(Boolean)
    ? { ...legendFor(labels, width), symbolType: "stroke", symbolSize: 600, symbolStrokeWidth: 2.5 }
    : null;
  const by = (range) => ({ field: "label", type: "nominal", scale: look(range), legend });
  const own = (range, label) => look(range).range[look(range).domain.indexOf(label)];
  const values = points.map((point) => ({
    ...point,
    colour: own(COLOURS, point.label),
    shape: own(SHAPES, point.label),
  }));
  // The solid line is drawn first, since it would hide the others.
  const place = ({ label }) => look(COLOURS).domain.indexOf(label);
  values.sort((one, other) => place(one) - place(other));
  const along = wholeAxis([...distinct(points, "x"), ...marks ?? []], x, width);
  const value = quantity("value", y, { scale: domain ? { domain } : { zero: false }, axis: { tickCount: 5 } });
  const band = {
    transform: [withInterval],
    mark: { type: "area", opacity: 0.13 },
    encoding: {
      x: along,
      y: quantity("low", y),
      y2: { field: "high" },
      fill: asGiven("colour"),
      detail: { field: "label" },
    },
  };
  const rules = {
    name: "marked",
    data: { values: marks?.map((mark) => ({ x: mark })) },
    mark: { type: "rule", strokeDash: [3, 3], color: GREY, opacity: 0.6 },
    encoding: { x: along },
  };
  // Each line has dashes and a shape of its own, so that one shows through another that lies on it.
  const line = {
    mark: { type: "line", strokeWidth: 2.5, interpolate: steps ? "step-after" : "linear" },
    encoding: { x: along, y: value, stroke: by(COLOURS), strokeDash: by(DASHES) },
  };
  const dots = {
    mark: { type: "point", size: 40, strokeWidth: 1.5, opacity: 1 },
    encoding: { x: along, y: value, color: asGiven("colour"), shape: asGiven("shape") },
  };
  const few = points.length <= 12 * labels.length;
  const layer = [bands && band, marks?.length && rules, line, few && dots, zero && zeroLine("y")];
  return { height: 180, data: { values }, layer: layer.filter(Boolean) };
}

/** Return the colours of the labels that points have. */
function colouring({ points, order, palette = "sides" }, width) {
  const labels = distinct(points, "label");
  return {
    field: "label",
    type: "nominal",
    scale: looks(labels, order)(PALETTES[palette]),
    legend: legendFor(labels, width),
  };
}

/** Points have label, x and value, and are stacked. Options: x, y, order. */
function shares(block, width) {
  const { points, x, y, order } = block;
  const along = wholeAxis(distinct(points, "x"), x, width);
  along.scale.padding = 0;
  return {
    height: 200,
    data: { values: points.map((point) => ({ ...point, place: order.indexOf(point.label) })) },
    mark: "area",
    encoding: {
      x: along,
      y: quantity("value", y, { axis: { tickMinStep: 1 }, scale: { nice: false } }),
      color: colouring(block, width),
      order: { field: "place", type: "quantitative" },
    },
  };
}

/** Points have label, x, y and name, and each link is two such pairs. Options: order, palette; for a time axis, x and last. */
function graph(block, width) {
  const { points, links, x, last } = block;
  const free = { axis: null, scale: { zero: false, nice: false, padding: 8 } };
  const spot = {
    x: x ? wholeAxis([...distinct(points, "x"), last], x, width) : quantity("x", null, free),
    y: quantity("y", null, free),
  };
  const ties = {
    data: { values: links.map(([x, y, x2, y2]) => ({ x, y, x2, y2 })) },
    mark: { type: "rule", color: GREY, opacity: 0.3 },
    encoding: { ...spot, x2: { field: "x2" }, y2: { field: "y2" } },
  };
  const dots = {
    mark: { type: "circle", size: points.length > 100 ? 28 : 60, opacity: 1, stroke: GREY, strokeWidth: 0.5 },
    encoding: { ...spot, color: colouring(block, width), tooltip: { field: "name" } },
  };
  const path = {
    name: "chosen",
    data: { values: block.chosen?.map((point, place) => ({ x: point.x, y: point.y, place })) },
    mark: { type: "line", color: COLOURS[0], point: { filled: false, size: 110, color: COLOURS[0] } },
    encoding: { ...spot, order: { field: "place", type: "quantitative" } },
  };
  const layer = [links.length && ties, block.chosen?.length && path, dots];
  return { height: x ? 340 : 260, layer: layer.filter(Boolean) };
}

export const KINDS = { intervals, lines, shares, graph };
