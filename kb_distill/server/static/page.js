// Takes the key from a link, and switches between the views.

import { call, hasKey, useKey } from "./api.js";
import { showAsk } from "./ask.js";
import { byId, el, fill } from "./dom.js";
import { showHealth } from "./health.js";
import { showReview } from "./review.js";

const VIEWS = { ask: showAsk, review: showReview, health: showHealth };
let about = null;

function reveal(id) {
  for (const part of document.querySelectorAll("main > [id]")) part.hidden = part.id !== id;
}

function lock(why) {
  about = null;
  byId("unlock-why").textContent = why;
  reveal("unlock");
  byId("key").focus();
}

async function route() {
  if (location.hash.startsWith("#key=")) {
    useKey(location.hash.slice("#key=".length));
    history.replaceState(null, "", location.pathname); // out of the address bar and bookmarks
    about = null;
  }
  if (!hasKey()) return lock("Open the link that kb-distill serve printed, or paste the key here.");
  try {
    about ??= await call("about");
  } catch (error) {
    return error.status === 401 || lock(error.message);
  }
  const name = Object.keys(VIEWS).find((view) => location.hash === `#${view}`) ?? "ask";
  document.querySelector("nav").hidden = false;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  }
  if (name !== "ask" && about.role !== "admin") return lock("This view needs the admin key.");
  reveal(name);
  try {
    await VIEWS[name](about);
  } catch (error) {
    fill(byId(name), el("p.problem", { role: "alert" }, error.message));
  }
}

byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  useKey(byId("key").value);
  byId("key").value = "";
  route();
};
addEventListener("locked", () => lock("The server does not know that key. It may have restarted."));
addEventListener("hashchange", route);
route();
