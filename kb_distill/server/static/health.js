// The Health view: use, drift, versions, a trial and the evaluation report.

import { call } from "./api.js";
import { button, byId, count, el, fill, pause, problemLine, redraw } from "./dom.js";

const SIGNALS = {
  far: "Far from the documents",
  fallback: "Needed the teacher",
  confidence: "The student’s confidence",
};
const ROUTES = { student: "Student alone", teacher: "With the teacher", none: "Declined at once" };
const MEASURES = { helpful: "Thumbs up", fallback: "Needed the teacher", declined: "Declined" };

const percent = (value) => (value == null ? "–" : `${Math.round(value)}%`);
const exactly = (share) => `${Number((100 * share).toPrecision(3))}%`;
const seconds = (value) => (value == null ? "–" : `${value.toFixed(1)} s`);
const panel = (title, ...content) => el("div.card", el("h2", title), content);

function estimate(found, shown = percent) {
  if (!found) return "–";
  return [shown(found.value), el("small", `${Math.round(found.low)} to ${Math.round(found.high)}`)];
}

function table(head, rows) {
  const row = (tag) => (cells) => el("tr", cells.map((cell) => el(tag, cell)));
  const parts = [el("thead", row("th")(head)), el("tbody", rows.map(row("td")))];
  return el("div.scroll", el("table", parts));
}

let chosenShare = 0.2;

export async function showHealth(about, complaint = "") {
  const health = await call("admin/health");
  const problem = fill(problemLine(), complaint || null);

  /** `name` is that of the element which gets the focus afterwards. */
  function action(label, name, request) {
    const element = button("button", label, problem, async () => {
      const failure = await request().then(() => "", (error) => error.message);
      await showHealth(about, failure);
      pause(...byId("health").querySelectorAll("button"));
    });
    return Object.assign(element, { name });
  }

  const versions = versionsPanel(health, action);
  versions.append(problem);
  redraw(
    byId("health"),
    el("h1", "Health"),
    !about.logging && el("p.notice", "The query log is off, so use and drift are not measured."),
    tiles(health),
    el("div.columns", driftPanel(health.drift), latencyPanel(health.usage.latency)),
    versions,
    health.trial && trialPanel(health.trial, action),
    health.status.active_version && reportPanel(),
  );
}

function tiles({ usage, status }) {
  const tile = (name, value, note) =>
    el("div.card", el("dt", name), el("dd", value), el("dd.quiet", note));
  const holdings = `${count(status.documents, "document")}, ${count(status.pairs, "pair")}`;
  return el(
    "dl.tiles",
    tile("Active version", status.active_version ?? (status.starter ? "Starter" : "None"), holdings),
    tile("Questions", String(usage.questions), "the latest in the log"),
    tile("Fallback rate", percent(usage.fallback), "needed the teacher"),
    tile("Thumbs up", percent(usage.helpful), `of ${count(usage.rated, "rating")}`),
  );
}

function driftPanel(drift) {
  if (!drift) return panel("Drift", el("p.quiet", "It takes a student and some questions."));
  const rows = drift.signals.map((signal) => [
    signal.drifted ? el("b.problem", SIGNALS[signal.name]) : SIGNALS[signal.name],
    estimate(signal.recent),
    percent(signal.reference),
    percent(signal.limit),
  ]);
  const summary = `${drift.summary[0].toUpperCase()}${drift.summary.slice(1)}.`;
  return panel(
    "Drift",
    el(drift.drifted ? "p.notice" : "p.quiet", summary),
    rows.length > 0 && table(["", "Now", "Reference", "Limit"], rows),
  );
}

function latencyPanel(latency) {
  const row = ([route, x]) => [ROUTES[route], String(x.questions), seconds(x.p50), seconds(x.p95)];
  const rows = Object.entries(latency).map(row);
  const empty = el("p.quiet", "No question has been logged yet.");
  return panel("Latency", rows.length ? table(["", "Asked", "p50", "p95"], rows) : empty);
}

function versionsPanel({ versions, trial, status, has_starter: starter, previous }, action) {
  if (!versions.length && !starter) {
    return panel("Versions", el("p.quiet", "No student has been trained yet."));
  }
  chosenShare = trial?.share ?? chosenShare;
  const shares = [...new Set([0.05, 0.1, 0.2, 0.5, chosenShare])].sort((a, b) => a - b);
  const option = (value) => el("option", { value, selected: value === chosenShare }, exactly(value));
  const share = el("select", { name: "share" }, shares.map(option));
  const tryOut = (version) => call("admin/trial", { version, share: Number(share.value) });
  const change = action("Change the share", "share", () => tryOut(trial.candidate.version));
  share.onchange = () => (chosenShare = Number(share.value));

  function row(name, active, facts) {
    const actions = active
      ? el("span.badge.student", { name }, "Active") // no button, for a second press of Promote
      : [
          trial?.candidate.version !== name && action("Try", "share", () => tryOut(name)),
          action("Promote", name, () => call("admin/promote", { version: name })),
        ];
    const about = el("span.quiet", facts.filter(Boolean).join(" · "));
    return el("li", el("b", name), about, el("span.bar", actions));
  }

  const trained = ({ name, active, created, pairs, scorecard, threshold, outdated }) =>
    row(name, active, [
      created?.slice(0, 10),
      count(pairs, "pair"),
      scorecard?.student != null && `F1 ${scorecard.student.toFixed(1)}`,
      threshold === null ? "no threshold" : `threshold ${threshold.toFixed(2)}`,
      outdated && "learnt from text that has changed",
    ]);
  const rows = [...versions].reverse().map(trained);
  if (starter) rows.push(row("starter", status.starter, ["needs no training, and has seen no document"]));
  const back = () => call(`admin/rollback?to=${previous}`, {});
  return panel(
    "Versions",
    el("ul.rows", rows),
    rows.length > 1 &&
      el(
        "div.bar.wrap",
        previous && action(`Roll back to ${previous === "starter" ? "the starter" : previous}`, "back", back),
        el("label.quiet.inline", "Try sends", share, "of users to a version."),
        trial && change,
      ),
  );
}

function trialPanel({ active, candidate, share, measures }, action) {
  const both = (name, shown) => [name, shown(active), shown(candidate), ""];
  const signed = (value) => `${value > 0 ? "+" : ""}${Math.round(value)}`;
  const measure = ([name, x]) => [
    MEASURES[name],
    estimate(x.active),
    estimate(x.candidate),
    estimate(x.lead, signed),
  ];
  const rows = [
    both("Users", (arm) => String(arm.users)),
    both("Questions", (arm) => String(arm.questions)),
    both("Median time", (arm) => seconds(arm.p50)),
    ...Object.entries(measures).map(measure),
  ];
  return panel(
    `Trial of ${candidate.version}, on ${exactly(share)} of users`,
    table(["", active.version, candidate.version, "Difference"], rows),
    el("p.quiet", "Ranges are 95% intervals. A difference whose range includes 0 may be chance."),
    el("div.bar", action("End the trial", "end", () => call("admin/trial", undefined, "DELETE"))),
  );
}

function reportPanel() {
  // Of the same origin, to be filled and measured. Without allow-scripts, nothing in it runs.
  const frame = el("iframe", { title: "Evaluation report", sandbox: "allow-same-origin" });
  frame.src = "static/report.html";
  frame.onload = async () => {
    try {
      const { html } = await call("admin/report");
      const root = frame.contentDocument?.documentElement;
      if (!root) return; // the view has been drawn again meanwhile
      root.innerHTML = html;
      new ResizeObserver(() => (frame.style.height = `${root.offsetHeight + 2}px`)).observe(root);
    } catch (error) {
      frame.replaceWith(el("p.problem", error.message));
    }
  };
  return frame;
}
