// All that the reader has chosen is in the address: `#PAGE;STATE`. So Back never mixes two choices.

const parts = () => location.hash.slice(1).split(";");

/** Return the address of the page. */
export const address = () => parts()[0] || "results";

/** Return a choice that was made within the page, such as the slider's tick; null if it was not made. */
export const recalled = (name) => new URLSearchParams(parts()[1]).get(name);

/** Note a choice within the page, or with null forget it. Back does not step through these. */
export function remember(name, value) {
  const state = new URLSearchParams(parts()[1]);
  if (value === null) state.delete(name);
  else state.set(name, value);
  history.replaceState(history.state, "", `#${address()}${state.size ? ";" : ""}${state}`);
}

/** Go to another page. */
export function go(to) {
  location.hash = to;
}
