// Addresses, and where their pages come from: the file itself, or the server of `threadsim watch`.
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

const file = JSON.parse(document.getElementById("data").textContent);
const NOT_HELD =
  "This file holds a sample, and this page is not in it. `threadsim watch` on the run's folder shows everything.";

/** Say whether there is a page at an address. */
export const holds = (address) => !file || Object.hasOwn(file.pages, address.split(";")[0]);

/** Return the run's name, the contents, and the blocks at an address. It throws if the server does not answer. */
export async function ask(address) {
  if (file) {
    const blocks = holds(address) ? file.pages[address] : [{ type: "text", parts: [NOT_HELD], style: "note" }];
    return { ...file, blocks };
  }
  const response = await fetch(`page?${new URLSearchParams({ at: address })}`);
  return response.json();
}

/** Return the first page as it is when the server ends. */
export const askAtTheEnd = async (signal) => (await fetch("last", { signal })).json();
