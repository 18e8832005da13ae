// Asks for the strip every second, and for the whole page when the strip names a new version of it.
{
  const EVERY_MS = 1000;
  const PATIENCE_MS = 30000;
  const lost = document.getElementById("live-lost");
  let version = document.getElementById("live").dataset.version;
  let heardAt = new Date();

  async function fetched(address) {
    const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!response.ok) throw new Error(`${address}: ${response.status}`);
    return new DOMParser().parseFromString(await response.text(), "text/html");
  }

  // The elements at the top of the window, from the innermost out, each with its height on the screen.
  function landmarks() {
    const isInView = (element) => {
      const { bottom, height } = element.getBoundingClientRect();
      const isShut = element.parentElement.matches("details:not([open])") && !element.matches("summary");
      return bottom > 0 && height > 0 && !isShut && !["fixed", "sticky"].includes(getComputedStyle(element).position);
    };
    const found = [];
    for (let at = document.querySelector("main"); at; at = [...at.children].find(isInView)) {
      found.unshift([at, at.getBoundingClientRect().top]);
      // The pool's edits change places, and the window should not follow one.
      if (at.id === "live") break;
    }
    return found;
  }

  function keepingThePlace(change) {
    const marks = scrollY > 0 ? landmarks() : [];
    const focused = document.activeElement;
    change();
    if (focused?.isConnected && document.activeElement === document.body) focused.focus({ preventScroll: true });
    const [mark, top] = marks.find(([element]) => element.isConnected) ?? [];
    const drift = mark ? mark.getBoundingClientRect().top - top : 0;
    if (Math.abs(drift) >= 1) scrollBy({ top: drift, behavior: "instant" });
  }

  function take(page) {
    const code = (of) => of.querySelector("script:not([type])").textContent;
    // A report has come in the place of a notice, or the other way round.
    if (code(page) !== code(document)) return location.reload();
    version = page.getElementById("live").dataset.version;
    document.title = page.title;
    keepingThePlace(() => {
      const [data, newData] = [document, page].map((of) => of.getElementById("data"));
      morph(document.querySelector("main"), page.querySelector("main"));
      if (!data) return;
      data.textContent = newData.textContent;
      document.dispatchEvent(new Event("report-data"));
    });
  }

  async function update() {
    let strip, page;
    try {
      strip = (await fetched("live")).getElementById("live");
      if (strip.dataset.version !== version) page = await fetched(".");
    } catch {
      lost.textContent ||=
        `The server cannot be reached, so this page is as it was at ${heardAt.toLocaleTimeString()}. ` +
        "That does not stop a run. If `view` has ended, start it again and open its new address.";
      return;
    }
    heardAt = new Date();
    lost.textContent = "";
    if (page) take(page);
    else keepingThePlace(() => morph(document.getElementById("live"), strip));
  }

  async function poll() {
    try {
      if (!document.hidden) await update();
    } finally {
      setTimeout(poll, EVERY_MS);
    }
  }

  setTimeout(poll, EVERY_MS);
}
