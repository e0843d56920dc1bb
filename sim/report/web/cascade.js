// How a claim spread in one arm: a tree, and the chain from a source to the believer whom the reader picks.
import { chart } from "report/chart.js";
import { choice, element, inline, labelled } from "report/dom.js";
import { recalled, remember } from "report/route.js";

/** Give each point a row below its parent's, and return the lines between them. */
function layOut(points, byId) {
  const children = Map.groupBy(points, ({ parent }) => parent);
  const waiting = children.get(null).toReversed();
  for (let row = 0; waiting.length; row++) {
    const point = waiting.pop();
    point.y = -row;
    waiting.push(...children.get(point.id) ?? []);
  }
  const linked = points.filter(({ parent }) => parent !== null);
  return linked.map(({ parent, x, y }) => [byId.get(parent).x, byId.get(parent).y, x, y]);
}

/** Points have id, parent, x, label, who, did and item. `items` holds the quotes that they name, which `draw` draws. */
export function cascade({ items, points: given, ...options }, draw) {
  const points = given.map((point) => ({ ...point, name: point.who.text ?? point.who }));
  const byId = new Map(points.map((point) => [point.id, point]));
  const block = { ...options, points, links: layOut(points, byId) };
  const chain = element("ol", { className: "chain", ariaLive: "polite" });
  const people = points.filter(({ parent }) => parent !== null).map(({ name, x, id }) => [`${name}, tick ${x}`, id]);
  const list = choice([["Nobody", ""], ...people], "", pick);
  const figure = chart(block, ({ id }) => byId.has(id) && pick(id));
  list.name = block.title;

  function show(id) {
    block.chosen = [];
    for (let step = byId.get(id); step; step = byId.get(step.parent)) block.chosen.unshift(step);
    list.value = byId.get(id)?.parent ? id : "";
    chain.replaceChildren(
      ...block.chosen.map(({ who, did, item }) =>
        element(
          "li",
          {},
          item ? draw(items[item]) : null,
          element("p", {}, element("strong", {}, inline(who)), ` ${did}`),
        )
      ),
    );
  }

  function pick(id) {
    remember(block.title, id || null);
    show(id);
    figure.dispatchEvent(new Event("redraw"));
  }

  show(recalled(block.title));
  return element("div", { className: "cascade" }, figure, element("p", {}, labelled("Trace", list)), chain);
}
