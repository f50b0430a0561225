// The Ask view: a conversation, with each answer's passage.

import { call, streamed, user } from "./api.js";
import { button, byId, count, el, fill, problemLine } from "./dom.js";
import { growing, shown } from "./reply.js";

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
  const written = byId("written").checked;
  const card = el("div.card");
  const article = el("article", el("h2.asked", question), card);
  turns.push(turn);
  byId("welcome").hidden = true;
  byId("turns").append(article);

  async function send() {
    fill(card, el("p.waiting", "Reading the documents"));
    article.scrollIntoView();
    try {
      const reply = await streamed("ask", { question, history, written, user: user() }, growing(card));
      Object.assign(turn, { question: reply.read_as ?? question, answer: reply.answer });
      fill(card, shown(reply), !reply.notice && feedback(reply));
    } catch (error) {
      fill(card, el("p.problem", error.message), el("button", { onclick: send }, "Try again"));
    }
    article.scrollIntoView();
  }
  send();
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
  input.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) send.click();
  };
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
