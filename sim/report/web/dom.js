// Elements, and the words, links and badges within a line. Texts reach the page only as text nodes, never as markup.
import { holds } from "report/route.js";

/** Return an element with some properties and children. Children that are null, false or empty are left out. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

/** Return a control with its label. The name is what keeps the focus on it when the page is drawn again. */
export function labelled(words, control) {
  control.name ||= words;
  return element("label", {}, element("span", {}, words), control);
}

/** Return a button. */
export function button(words, onclick, ariaLabel = null) {
  return element("button", { type: "button", name: ariaLabel ?? words, onclick, ariaLabel }, words);
}

/** Return a list to choose from. Options are pairs of words and a value. */
export function choice(options, chosen, onchoice) {
  const list = element("select", {}, options.map(([words, value]) => new Option(words, value)));
  list.value = chosen;
  list.autocomplete = "off";
  list.onchange = () => onchoice(list.value);
  return list;
}

/** Return one part of a line as text or an element. */
export function inline(part) {
  if (part === null || typeof part === "string") return part;
  if ("badge" in part) return element("span", { className: `badge ${part.badge}` }, part.text);
  if (part.strong) return element("strong", {}, part.text);
  return holds(part.to) ? element("a", { href: `#${part.to}` }, part.text) : part.text;
}

/** Return one of Threadsim's own remarks, in which backticks mark keys and commands. */
export function remark(part) {
  if (typeof part !== "string") return inline(part);
  return part.split(/`([^`]+)`/).map((piece, place) => (place % 2 ? element("code", {}, piece) : piece));
}

/** Return the small print above something that was said. */
export function byline(parts) {
  return element("div", { className: "byline" }, parts.filter(Boolean).map((part) => element("span", {}, part)));
}

/** Return something that was said, or a remark that it has no text. */
export function said(text) {
  return element("div", { className: text ? "said" : "said aside", dir: "auto" }, text || "(no text)");
}
