// Where pages come from: the file itself, or the server of `threadsim watch`.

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
