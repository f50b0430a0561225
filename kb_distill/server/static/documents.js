// The Documents view: adding and removing files, and distilling a student from them.

import { call } from "./api.js";
import { button, byId, count, el, fill, pause, problemLine, redraw } from "./dom.js";

const POLL = 1500; // milliseconds
const BUDGETS = { "10m": "10 minutes", "30m": "30 minutes", "2h": "2 hours", all: "none" };
const ORIGINS = { uploaded: "uploaded", watched: "in the watched folder", ingested: "added by ingest" };

const view = byId("documents");
const problem = problemLine();
const [refused, activity, notes, list] = ["div.stack", "div.stack", "div.stack", "div.card"].map((x) => el(x));
const standing = el("p.quiet");
const budget = el("select", Object.entries(BUDGETS).map(([value, text]) => el("option", { value }, text)));
budget.value = "30m";
let [state, mostBytes, timer, uploads] = [null, Infinity, null, Promise.resolve()];

const picker = el("input", { type: "file", multiple: true, hidden: true });
picker.onchange = () => {
  add([...picker.files]);
  picker.value = "";
};
const drop = el(
  "div.card.drop",
  el("p", "Drop files here, or"),
  el("button.primary", { type: "button", onclick: () => picker.click() }, "Choose files"),
  el("p.quiet", "PDF, Word, EPUB, HTML, Markdown and more. They can be asked once they are read."),
  picker,
);
const toggle = button("button", "Distil", problem, async () => {
  if (state.distilling) await call("admin/ingest", undefined, "DELETE");
  else await call("admin/ingest", { budget: budget.value });
  await refresh();
  pause(toggle);
});
const distilling = el(
  "div.card",
  el("h2", "Distillation"),
  standing,
  el("div.bar.wrap", toggle, el("label.inline", "Time limit", budget)),
);

// Anywhere in the window, or a near miss would have the browser leave the page for the file.
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  event.dataTransfer.dropEffect = view.hidden ? "none" : "copy";
  drop.classList.add("over");
});
addEventListener("dragleave", () => drop.classList.remove("over"));
addEventListener("drop", (event) => {
  drop.classList.remove("over");
  if (view.hidden || !event.dataTransfer.files.length) return;
  event.preventDefault();
  const folders = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter((x) => x?.isDirectory);
  add([...event.dataTransfer.files], folders.map((folder) => folder.name));
});

export async function showDocuments() {
  await refresh(true);
  redraw(view, el("h1", "Documents"), drop, refused, activity, notes, problem, list, distilling);
}

function add(files, folders = []) {
  fill(refused);
  for (const file of files) {
    const line = el("div.bar.wrap", el("span.waiting", `Sending ${file.name}`));
    refused.append(line);
    uploads = uploads.then(() => upload(file, line, folders.includes(file.name)));
  }
}

async function upload(file, line, isFolder, replace = false) {
  try {
    if (isFolder) throw new Error("It is a folder. Drop its files, or serve it with --watch.");
    if (file.size > mostBytes) {
      throw new Error(`It is over ${mostBytes >> 20} MiB. Add it with kb-distill ingest.`);
    }
    await call(`admin/documents?${new URLSearchParams({ name: file.name, replace })}`, file, "PUT");
  } catch (error) {
    const again = button("button", "Replace it", problem, () => upload(file, line, false, true));
    const named = error.message.startsWith(file.name) ? "" : `${file.name}: `;
    const why = el("span.problem", { role: "alert" }, `Skipped: ${named}${error.message}`);
    return redraw(line, why, error.code === "exists" && again);
  }
  if (line.contains(document.activeElement)) drop.querySelector("button").focus();
  line.remove();
  await refresh(true).catch((error) => (problem.textContent = error.message));
}

/** The list costs the server more than the progress does, so it is fetched only after a change. */
async function refresh(changed = false) {
  clearTimeout(timer);
  timer = setTimeout(() => view.hidden || refresh().catch(showLost), POLL);
  const before = state;
  state = await call("admin/ingest");
  drawActivity();
  if (changed || before?.finished !== state.finished || before.doing !== state.doing) {
    drawList(await call("admin/documents"));
  }
}

const showLost = (error) => fill(activity, el("p.problem", error.message));

const duration = (seconds) => (seconds < 100 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`);

function drawActivity() {
  const { doing, progress, budget_left: budgetLeft, messages, error, failures, warnings } = state;
  toggle.textContent = state.distilling ? "Stop" : "Distil";
  budget.parentNode.hidden = state.distilling;
  const title = { reading: "Adding documents", distilling: "Distilling", waiting: "Waiting for another ingest" }[doing];
  const facts = [
    progress && `${progress.stage}: ${Math.round(100 * progress.done)}%`,
    progress?.note,
    progress?.seconds_left > 0 && `${duration(progress.seconds_left)} left in this step`,
    budgetLeft !== null && `at most ${duration(budgetLeft)} in all`,
  ].filter(Boolean);
  const bar = el("progress", { ariaLabel: title, ...(progress && { value: progress.done }) });
  const latest = messages.length > 0 && el("p.quiet", messages.at(-1));
  fill(activity, doing ? el("div.card", el("h2", title), bar, facts.length > 0 && el("p", facts.join(" · ")), latest) : []);
  distilling.querySelector(".last")?.remove();
  if (!doing && state.last === "distilling" && latest) distilling.append(el("p.quiet.last", messages.at(-1)));

  const lines = [
    error && el("p.problem", error),
    failures.map((text) => el("p.problem", `Left out: ${text}`)),
    warnings.map((text) => el("p.notice", text)),
  ];
  // Unchanged notes stay as they are, so that their text can be selected.
  if (el("div", ...lines).textContent !== notes.textContent) fill(notes, ...lines);
}

function drawList({ documents, status, watched, most_bytes: most }) {
  mostBytes = most;
  distilling.hidden = !status.documents;
  const who = status.active_version ?? (status.starter ? "The starter" : "The teacher");
  const labelled = `${status.labelled_chunks} of ${count(status.chunks, "chunk")} labelled, ${count(status.pairs, "pair")}`;
  standing.textContent = `${who} answers, also while a student is trained on these documents. ${labelled}.`;
  redraw(
    list,
    el("h2", documents.length ? count(documents.length, "document") : "No documents yet"),
    watched && el("p.quiet", `Following ${watched}`),
    documents.length > 0 && el("ul.rows", documents.map(row)),
  );
}

function row({ name, origin, chunks, pending, missing }) {
  const query = new URLSearchParams({ name });
  function action(label, request) {
    const element = button("button", label, problem, async () => {
      await request();
      await refresh(true);
    });
    return Object.assign(element, { name: `${label} ${name}`, ariaLabel: `${label} ${name}` });
  }

  async function remove() {
    const file = origin === "uploaded" ? "and its uploaded file" : "though not its file";
    if (!confirm(`Remove ${name}, with its pairs, ${file}?`)) return;
    const { seen_by: versions } = await call(`admin/documents?${query}`, undefined, "DELETE");
    const learnt = `${versions.join(", ")} learnt from ${name}. Distil again for a student that has not.`;
    fill(refused, versions.length > 0 && el("p.notice", learnt));
  }

  const held = pending ? "to be read" : chunks ? count(chunks, "chunk") : "not read";
  const facts = [held, ORIGINS[origin], missing && "its file has gone"].filter(Boolean).join(" · ");
  const actions = [
    !chunks && !pending && action("Read", () => call(`admin/documents/read?${query}`, {})),
    (origin !== "watched" || missing) && action("Remove", remove),
  ];
  return el("li", el("b", name), el("span.quiet", facts), el("span.bar", actions));
}
