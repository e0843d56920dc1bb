// Texts reach the page only as text nodes, never as markup.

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
