// Takes the key from a link, and switches between the views.

import { call, hasKey, useKey } from "./api.js";
import { showAsk } from "./ask.js";
import { showDocuments } from "./documents.js";
import { byId, el, fill, focus } from "./dom.js";
import { showHealth } from "./health.js";
import { showReview } from "./review.js";

const VIEWS = { ask: showAsk, documents: showDocuments, review: showReview, health: showHealth };

function reveal(id) {
  for (const part of document.querySelectorAll("main > [id]")) part.hidden = part.id !== id;
}

function lock(why) {
  byId("unlock-why").textContent = why;
  reveal("unlock");
  byId("key").focus();
}

async function route(key) {
  if (location.hash.startsWith("#key=")) {
    key = location.hash;
    history.replaceState(null, "", location.pathname); // out of the address bar and bookmarks
  }
  const place = location.hash;
  let about;
  try {
    if (key) await useKey(key);
    if (!hasKey()) return lock("Open the link that kb-distill serve printed, or paste it here.");
    about = await call("about");
  } catch (error) {
    document.querySelector("nav").hidden = !hasKey();
    return lock(error.message);
  }
  if (location.hash !== place) return; // another view was chosen meanwhile
  const admin = about.role === "admin";
  let name = Object.keys(VIEWS).find((view) => place === `#${view}`);
  name ??= admin && !about.documents ? "documents" : "ask";
  document.querySelector("nav").hidden = false;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  }
  if (name !== "ask" && !admin) return lock("This view needs the admin key.");
  reveal(name);
  focus(byId(name), { preventScroll: true });
  try {
    await VIEWS[name](about);
  } catch (error) {
    fill(byId(name), el("p.problem", { role: "alert" }, error.message));
  }
}

byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  route(byId("key").value);
  byId("key").value = "";
};
addEventListener("locked", (event) => lock(event.detail));
addEventListener("hashchange", () => route());
route();
