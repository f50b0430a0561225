// The Ask view: a conversation, with each answer's passage.

import { call, user } from "./api.js";
import { button, byId, count, el, fill, passage, problemLine, wrapped } from "./dom.js";

const TURNS = 6; // that the server looks back on
const turns = [];
let logging = false;

export function showAsk(about) {
  logging = about.logging;
  const more = about.documents - about.names.length;
  byId("holdings").textContent = about.documents
    ? `Answers come from ${about.names.join(", ")}${more ? ` and ${count(more, "other")}` : ""}.`
    : "There are no documents yet.";
  byId("privacy").textContent = logging
    ? "Questions are logged, with personal data masked."
    : "Questions are not logged.";
  const example = (text) => el("button", { type: "button", onclick: () => ask(text) }, text);
  fill(byId("examples"), about.examples.map(example));
  byId("question").focus();
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  const question = byId("question").value.trim();
  byId("question").value = "";
  if (question) ask(question);
};

function ask(question) {
  const history = turns.slice(-TURNS).map((earlier) => ({ ...earlier }));
  const turn = { question };
  const card = el("div.card");
  const article = el("article", el("h2.asked", question), card);
  turns.push(turn);
  byId("welcome").hidden = true;
  byId("turns").append(article);

  async function send() {
    fill(card, el("p.waiting", "Reading the documents"));
    article.scrollIntoView();
    try {
      const reply = await call("ask", { question, history, user: user() });
      Object.assign(turn, { question: reply.read_as ?? question, answer: reply.answer });
      fill(card, shown(reply));
    } catch (error) {
      fill(card, el("p.problem", error.message), el("button", { onclick: send }, "Try again"));
    }
    article.scrollIntoView();
  }
  send();
}

function shown(reply) {
  const readAs = reply.read_as && el("p.quiet", `Read as: ${reply.read_as}`);
  if (reply.notice) {
    return [readAs, el("p.notice", reply.notice), reply.passages.map((p) => passage(p.text, p))];
  }
  if (reply.answer === null) {
    const hint = el("p.quiet", "Try other words, or name the thing as the documents would.");
    return [readAs, el("p.answer.declined", "The documents don’t say."), hint, feedback(reply)];
  }
  const quote = (text) => el("mark", wrapped(text, reply.answer, (part) => el("b", part)));
  const sources = reply.sources.map((s) => passage(s.passage, s, s.quote, quote));
  return [readAs, el("p.answer", reply.answer), byline(reply), sources, feedback(reply)];
}

function byline({ answered_by: who, confidence, escalated, seconds }) {
  const meter = { value: confidence, low: 0.5, high: 0.7, optimum: 1, ariaLabel: "Confidence" };
  return el(
    "p.byline",
    el(`span.badge.${who}`, who === "student" ? "Student" : "Teacher"),
    el("span", el("meter", meter), `${Math.round(100 * confidence)}% sure`),
    el("span", `${seconds.toFixed(1)} s`),
    escalated && who === "student" && el("span", "The teacher was less sure"),
    confidence < 0.5 && el("span", "Check it against the passage"),
  );
}

function feedback({ id }) {
  if (!logging) return null;
  const problem = problemLine();
  const label = el("span.quiet", "Was this right?");
  const hint = "The right answer, in the documents’ words";
  const input = el("input", { placeholder: hint, ariaLabel: "Correction", maxLength: 1000 });
  const send = button("button", "Send", problem, async () => {
    if (!input.value.trim()) return input.focus();
    await call("feedback", { id, helpful: false, correction: input.value });
    correction.hidden = true;
    label.textContent = "Thank you. An admin will review your correction.";
  });
  input.onkeydown = (event) => event.key === "Enter" && !event.isComposing && send.click();
  const correction = el("div.bar", { hidden: true }, input, send);
  const thumbs = [true, false].map((helpful) => {
    const thumb = button(`button.thumb.${helpful ? "up" : "down"}`, "", problem, async () => {
      await call("feedback", { id, helpful });
      for (const other of thumbs) other.ariaPressed = String(other === thumb);
      label.textContent = "Thank you.";
      correction.hidden = helpful;
      if (!helpful) input.focus();
    });
    const name = helpful ? "Thumbs up" : "Thumbs down";
    return Object.assign(thumb, { ariaLabel: name, title: name, ariaPressed: "false" });
  });
  return el("div.feedback", el("div.bar", thumbs, label), correction, problem);
}
