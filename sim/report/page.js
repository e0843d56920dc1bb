// Texts reach the page only as text nodes, never as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#2a5db0", "#d9a21b", "#c4372c", "#2f8f6b", "#7b4fb3", "#5d6878", "#1aa3c0", "#b0562a", "#c9579b", "#7d8f2f"];
const UNTREATED = ["clean", "control", "static", "placebo"];
const CHARTS_IN_VIEW = 6;
const ORIGINS = ["corpus", "agent", "placebo"];

function add(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  element.className = className;
  return element;
}

function chart(parent, title, values, spec) {
  const card = add(parent, "div");
  add(card, "h3", title);
  const config = {
    font: getComputedStyle(document.body).fontFamily,
    view: {stroke: null},
    axis: {gridColor: "#eef0f3", domainColor: "#dfe3e9", tickColor: "#dfe3e9", labelColor: "#5d6878", titleColor: "#5d6878", labelFontSize: 11},
    legend: {orient: "bottom", title: null, labelLimit: 300},
  };
  const whole = {width: "container", autosize: {type: "fit-x", contains: "padding"}, data: {values}, config, ...spec};
  return vegaEmbed(add(card, "div"), whole, {actions: false, renderer: "svg", tooltip: false});
}

const quantity = (field, more = {}) => ({field, type: "quantitative", title: null, ...more});
const ticks = quantity("tick", {title: "tick", axis: {tickMinStep: 1, format: "d"}, scale: {nice: false}});
const hasInterval = {filter: "isValid(datum.low)"};

const place = name => (UNTREATED.includes(name) ? UNTREATED.indexOf(name) : UNTREATED.length);
const inOrder = names => [...new Set(names)].sort((one, other) => place(one) - place(other));
// A line keeps its colour from chart to chart.
const LINES = inOrder([
  ...data.series.flatMap(({points}) => points.map(point => point.label)),
  ...(data.agents?.items ?? []).flatMap(({states}) => states.map(state => state.arm)),
]);

function byColour(field, values) {
  const domain = inOrder(values.map(row => row[field]));
  const range = domain.map(name => COLOURS[(LINES.length > COLOURS.length ? domain : LINES).indexOf(name)]);
  const wide = domain.join("").length > 36;
  return {field, type: "nominal", scale: {domain, range}, legend: domain.length > 1 ? {columns: wide ? 1 : 0} : null};
}

function intervals({title, points}) {
  const y = {field: "label", type: "nominal", title: null, sort: null, axis: {labelLimit: 170, ticks: false, domain: false, labelPadding: 8}};
  const layer = [{mark: {type: "circle", size: 70, opacity: 1, color: COLOURS[0]}, encoding: {y, x: quantity("value", {axis: {tickCount: 5}})}}];
  if (points.some(point => point.low !== null)) {
    layer.push({transform: [hasInterval], mark: {type: "rule", strokeWidth: 2, color: COLOURS[0]}, encoding: {y, x: quantity("low"), x2: {field: "high"}}});
  }
  return chart(document.getElementById("intervals"), title, points, {height: {step: 24}, layer});
}

function series(parent, {title, points}) {
  document.getElementById("over-time").hidden = false;
  const color = byColour("label", points);
  const layer = [{mark: {type: "line", point: points.length < 40}, encoding: {x: ticks, y: quantity("value", {scale: {zero: false}}), color}}];
  if (points.some(point => point.low !== null)) {
    layer.unshift({transform: [hasInterval], mark: {type: "area", opacity: 0.12}, encoding: {x: ticks, y: quantity("low"), y2: {field: "high"}, color}});
  }
  return chart(parent, title, points, {height: 160, layer});
}

function comments(parent, all) {
  const ids = new Set(all.map(comment => comment.comment_id));
  const replies = Map.groupBy(all, comment => (ids.has(comment.parent_id) ? comment.parent_id : null));
  const walk = (id, depth) => {
    for (const comment of replies.get(id) ?? []) {
      const origin = ORIGINS.includes(comment.origin) ? comment.origin : "planted";
      const box = add(parent, "div", "", `comment ${origin}`);
      box.style.marginLeft = `${Math.min(depth, 6) * 0.7}rem`;
      add(box, "div", [origin, comment.author_id, comment.polarity, `score ${comment.score}`].filter(Boolean).join(" · "), "byline");
      add(box, "div", comment.text ?? "(no text)");
      walk(comment.comment_id, depth + 1);
    }
  };
  walk(null, 0);
}

function thread(parent, {title, text, arms}) {
  add(parent, "h3", title);
  add(parent, "p", text, "post");
  const columns = add(parent, "div", "", "arms");
  for (const arm of arms) {
    const column = add(columns, "div", "", "arm");
    const count = arm.comments.length < arm.total ? `${arm.comments.length} of ${arm.total}` : arm.total;
    add(add(column, "h3", `${arm.name} `), "span", `${count} comments`, "aside");
    comments(column, arm.comments);
  }
}

function agent(parent, {about, states, corrections}) {
  add(parent, "p", about, "post");
  const charts = add(parent, "div", "", "charts");
  const marks = {data: {values: corrections}, mark: {type: "rule", strokeDash: [3, 3], color: "#5d6878"}, encoding: {x: ticks}};
  const drawn = ["affect", "meaning", "strain"].map(name => {
    const encoding = {x: ticks, y: quantity(name, {scale: {domain: [0, 10]}}), color: byColour("arm", states)};
    const layer = [{mark: {type: "line", point: states.length < 60}, encoding}, ...(corrections.length ? [marks] : [])];
    return chart(charts, name[0].toUpperCase() + name.slice(1), states, {height: 130, layer});
  });
  for (const {arm, tick, draft, draft_pcc, rewrite, rewrite_pcc, kept} of corrections) {
    const box = add(parent, "div", "", "comment agent");
    add(box, "div", `${arm ?? ""} tick ${tick}: draft, PCC ${draft_pcc?.toFixed(2)}`, "byline");
    add(box, "div", draft);
    add(box, "div", `rewrite, PCC ${rewrite_pcc?.toFixed(2) ?? "not measured"}, ${kept ? "kept" : "not kept"}`, "byline");
    add(box, "div", rewrite);
  }
  return Promise.all(drawn);
}

function browse(name, sample, label, show) {
  if (!sample) return null;
  const choice = document.getElementById(`${name}-choice`), place = document.getElementById(name);
  for (const item of sample.items) add(choice, "option", label(item).slice(0, 110));
  choice.onchange = () => {
    place.replaceChildren();
    return show(place, sample.items[choice.selectedIndex]);
  };
  return choice.onchange();
}

for (const {name, columns, rows, total} of data.examples) {
  const details = add(document.getElementById("examples"), "details");
  add(details, "summary", `${name}: a sample, the first ${rows.length} of ${total.toLocaleString("en")} rows`);
  const table = add(add(details, "div", "", "scroll"), "table"), head = add(table, "tr");
  for (const column of columns) add(head, "th", column);
  for (const row of rows) {
    const line = add(table, "tr");
    for (const cell of row) add(line, "td", cell, String(cell).length > 40 ? "long" : "");
  }
}

// A chart takes its width from its place, so those that are folded away are drawn when they are opened.
const more = document.getElementById("more-series");
more.hidden = data.series.length <= CHARTS_IN_VIEW;
more.addEventListener("toggle", () => data.series.slice(CHARTS_IN_VIEW).map(one => series(more.lastChild, one)), {once: true});

await Promise.all([
  ...data.intervals.map(intervals),
  ...data.series.slice(0, CHARTS_IN_VIEW).map(one => series(document.getElementById("series"), one)),
  browse("thread", data.threads, item => (item.variant === "base" ? "" : `[${item.variant}] `) + item.title, thread),
  browse("agent", data.agents, item => item.name, agent),
]);
document.body.dataset.drawn = "true";
