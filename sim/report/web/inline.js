// Words, links and badges within a line.
import { element } from "report/dom.js";
import { holds } from "report/source.js";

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
