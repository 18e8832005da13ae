"use strict";
// A link to a closed part of the page opens it, each time it is followed.
const byId = (id) => document.getElementById(id);

function reveal(hash) {
  const target = byId(hash.slice(1));
  for (let part = target; part; part = part.parentElement) {
    if (part.tagName === "DETAILS") part.open = true;
  }
}

addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (link) reveal(link.hash);
});
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash);
