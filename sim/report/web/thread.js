// A thread in two arms side by side, as it stood after any tick.
import { byline, choice, element, inline, labelled, said } from "report/dom.js";
import { recalled, remember } from "report/route.js";

const DEEPEST = 7;
const NOT_HERE = "The comment that you followed is among those that this page leaves out.";

/** Return the thread with its controls. `beside` is the arm that is first shown next to the control. */
export function thread({ arms, beside }) {
  const items = arms.flatMap((arm) => [arm.post, ...arm.comments]).filter(Boolean);
  const ticks = items.flatMap((item) =>
    [item, ...item.events].map(({ tick }) => tick).concat(item.votes.map(([tick]) => tick))
  );
  const first = ticks.reduce((a, b) => Math.min(a, b));
  const last = ticks.reduce((a, b) => Math.max(a, b));
  const home = arms.findIndex(({ key }) => key === recalled("arm"));
  const sought = arms[home] && [arms[home].post, ...arms[home].comments].find((item) => item?.id === recalled("item"));
  const sides = beside === null ? { left: 0 } : { left: 0, right: home > 0 ? home : beside };
  const columns = element("div", { className: "columns arms" });
  const slider = element("input", { type: "range", min: first, max: last, value: recalled("tick") ?? last });
  const moment = element("output");
  const pickers = Object.entries(sides).map(([side, usual]) => {
    const options = arms.map(({ name }, place) => [name, place]);
    return choice(options, arms[recalled(side)] ? recalled(side) : usual, (place) => (remember(side, place), show()));
  });

  function show() {
    const tick = slider.valueAsNumber;
    moment.value = slider.ariaValueText = tick < 0 ? "at the start" : `after tick ${tick}`;
    columns.replaceChildren(...pickers.map(({ value }) => armAt(arms[value], { tick, markNew: tick < last, sought })));
  }

  slider.oninput = show;
  slider.onchange = () => remember("tick", slider.valueAsNumber < last ? slider.value : null);
  show();
  const chosen = arms.length > 2 ? pickers.map((list, place) => labelled(place ? "Right arm" : "Left arm", list)) : [];
  const time = first < last && element("div", { className: "time" }, labelled("Time", slider), moment);
  const missing = arms[home] && !sought && element("p", { className: "note" }, NOT_HERE);
  return element("div", {}, missing, element("div", { className: "columns controls" }, chosen, time), columns);
}

function armAt({ name, post, comments, cut }, moment) {
  const { tick } = moment;
  const there = comments.filter((comment) => comment.tick <= tick);
  const count = cut ?? `${there.length} comment${there.length === 1 ? "" : "s"}`;
  const heading = element("h2", {}, `${name} `, element("span", { className: "aside" }, count));
  const column = element("section", { className: "card arm" }, heading);
  if (!post || post.tick > tick) {
    column.append(element("p", { className: "aside" }, post ? "Not posted yet." : "This arm has no such thread."));
    return column;
  }
  column.append(itemAt(post, moment));
  const ids = new Set(there.map(({ id }) => id));
  const replies = Map.groupBy(there, ({ parent }) => (ids.has(parent) ? parent : null));
  const nest = (within, id, depth) => {
    for (const comment of replies.get(id) ?? []) {
      within.append(itemAt(comment, moment));
      const deeper = depth < DEEPEST && replies.has(comment.id);
      nest(deeper ? within.appendChild(element("div", { className: "replies" })) : within, comment.id, depth + 1);
    }
  };
  nest(column, null, 1);
  return column;
}

/** Return the readers whom an item had moved by a tick, folded away. Only the first have names. */
function movedBy({ moved, readers }, tick) {
  const count = moved.filter((when) => when <= tick).length;
  const named = readers.slice(0, count).map((parts) => element("li", {}, parts.map(inline)));
  const rest = count > named.length && element("li", {}, `and ${count - named.length} more`);
  const summary = element("summary", {}, `Moved ${count} reader${count === 1 ? "" : "s"}`);
  return count > 0 && element("details", { className: "moved" }, summary, element("ul", {}, named, rest));
}

function itemAt(item, { tick, markNew, sought }) {
  const score = item.votes.reduce((sum, [cast, value]) => sum + (cast <= tick ? value : 0), 1);
  const events = item.events.filter((event) => event.tick <= tick);
  const styles = [
    "item",
    item.style,
    "title" in item && "post",
    events.some(({ kind }) => kind === "remove" || kind === "hidden") && "removed",
    item === sought && "sought",
    markNew && item.tick === tick && tick >= 0 && "new",
  ];
  const when = element("time", { title: "UTC" }, item.tick < 0 ? item.time : `${item.time}, tick ${item.tick}`);
  const points = `${score} point${Math.abs(score) === 1 ? "" : "s"}`;
  return element(
    "article",
    { className: styles.filter(Boolean).join(" "), ...item === sought && { tabIndex: -1 } },
    byline([element("strong", {}, inline(item.author)), ...item.badges.map(inline), points, when]),
    item.title && element("div", { className: "said headline", dir: "auto" }, item.title),
    (item.text || !item.title) && said(item.text),
    events.map((event) =>
      element(
        "div",
        { className: `event ${event.kind}` },
        `${event.text} `,
        element("span", {}, `(tick ${event.tick})`),
      )
    ),
    movedBy(item, tick),
  );
}
